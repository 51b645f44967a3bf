// A way to multiply matrices: its operand types, fragments, packing of weights, abilities, costs and shader.
//
// Every strategy cuts the product [M, K] x [K, N] in the same three levels, as CUTLASS does:
//
//   tile      What a workgroup computes. It walks K one K tile at a time.
//   subtile   What one subgroup computes, or without matrix units one thread.
//   fragment  What one multiplication covers.
//
//         one tile of the result
//      +-----------+-----------+
//      | [ ][ ][ ] |           |     .subtiles  = {2, 2, 1}
//      | [ ][ ][ ] |  subtile  |     .fragments = {2, 3, 1}
//      +-----------+-----------+
//      |           |           |
//      +-----------+-----------+
//
// With few tiles, K is shared out too: among the subtiles of a tile (sliced-K), or among workgroups (split-K).
//
// To add a strategy, implement this interface in registers/ or shared_memory/, and list its maker in strategy.cc. Until
// it has tiles and rates of its own in hardware/architecture.h, it can use another's.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "hardware/architecture.h"
#include "kernels/gemm/packed_layout.h"
#include "kernels/kernel.h"

namespace pumice::kernels::gemm {

constexpr int kMostRepeats = 8;  // The turns that REPEAT in prelude.glsl can spell out.

// What decides which strategies can take a GEMM.
struct Operands {
  enum class Type : uint8_t {
    kFloat32,
    kFloat16,  // Floats that may be rounded to fp16.
    kInt32,
    kInt8,  // In words of four. Sizes along K count words.
  };

  static Operands of(const ir::Node& node);

  Type type{};
  bool packed_rhs = false;
  // Of a packed rhs that stays quantised, as in ir::PackedCodes.
  int code_bits = 0;
  int64_t code_block = 0;
  bool sums_rows = false;
  bool needs_float_sums = false;  // A packed rhs was scaled too high for sums in fp16. See scale_weights.cc.
  // The fixed sizes of a packed rhs.
  int64_t n = 0;
  int64_t k = 0;
};

struct Problem {
  int64_t batch = 0;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
};

// What one workgroup does in its main loop, for the cost model.
struct TileWork {
  double multiply_adds = 0;
  double fetched_bytes = 0;
  double private_bytes = 0;  // That each subtile fetches for itself.
  double converted_elements = 0;
  double summed_elements = 0;
  double operand_registers = 0;  // Of one thread.
};

class Strategy {
 public:
  struct Traits {
    std::string_view name;
    MatrixShape fragment;
    int subtile_threads = 1;
    int chunk_elements = 4;  // In 16 bytes of an operand, which is what a thread fetches at a time.
    GemmTuning Architecture::Gemm::* tuning = nullptr;  // Its part of any architecture's table.
    bool can_sum_rows = false;                          // See ir::Contract::sums_rows.
    bool skips_padding = false;       // A K tile that passes the end of K costs only the steps that are inside.
    bool must_share_lhs = false;      // See GemmTile::shares_lhs.
    bool takes_any_subgroup = false;  // So GemmVariant::subgroup_size applies.
    bool packs_for_gemv = false;      // The kernel in gemv/ can read its packed weights.
    bool sums_in_halves = false;      // So it is slow where its sums leave fp16's range.
  };

  explicit Strategy(const Traits& traits) : traits_(traits) {}
  virtual ~Strategy() = default;

  const Traits& traits() const { return traits_; }
  const GemmTuning& tuning(const Architecture& architecture) const { return architecture.gemm.*traits_.tuning; }
  MatrixShape elements(const GemmTile& tile) const;
  int threads(const GemmTile& tile) const;
  bool fits(const DeviceProfile& profile, const GemmVariant& variant) const;
  int64_t tile_count(const GemmTile& tile, const Problem& problem) const;

  virtual PackedLayout packed_layout() const = 0;
  // For codes of `bits` bits, `block` of which share a scale. Nothing if it cannot take them.
  virtual std::optional<QuantizedLayout> quantized_layout(int /*bits*/, int64_t /*block*/) const { return {}; }

  // For a product whose weight it has packed. Its kernel is null if tiles must take even one row.
  struct Gemv {
    std::unique_ptr<Kernel> kernel;
    int64_t max_rows = 0;
  };
  virtual Gemv make_gemv(const Target& target) const;

  // Of one workgroup.
  virtual int shared_bytes(const GemmVariant& variant) const = 0;
  virtual int scratch_bytes(const GemmTile& tile) const = 0;  // Under split-K.
  // For `k` elements along K.
  virtual TileWork work(const GemmTile& tile, double k) const = 0;

  virtual Shader write(const Target& target, const GemmVariant& variant, IndexWidth width) const = 0;

 private:
  Traits traits_;
};

// The table that the variant is written by.
inline const Architecture::Gemm& table_of(const GemmVariant& variant, const DeviceProfile& profile) {
  return (variant.lender ? variant.lender : profile.architecture)->gemm;
}

// The fastest that the device has for these operands. `profile` outlives it.
std::unique_ptr<const Strategy> choose_strategy(const DeviceProfile& profile, const Operands& operands);
// The one that would take the node if its rhs, a weight of fixed sizes, were packed: as values, or as such codes.
std::unique_ptr<const Strategy> strategy_once_packed(const DeviceProfile& profile, const ir::Node& node,
                                                     int code_bits = 0, int64_t code_block = 0);

// Every strategy fetches whole vectors of an operand whose neighbours along K come in aligned runs of this length.
int k_alignment(const ir::Contract& contract);

// Each gives null if it cannot take the operands on the device.
std::unique_ptr<const Strategy> make_bf16x3(const DeviceProfile& profile, const Operands& operands);
std::unique_ptr<const Strategy> make_mma(const DeviceProfile& profile, const Operands& operands);
std::unique_ptr<const Strategy> make_mma_opaque(const DeviceProfile& profile, const Operands& operands);
std::unique_ptr<const Strategy> make_coopmat(const DeviceProfile& profile, const Operands& operands);
std::unique_ptr<const Strategy> make_simt_dot(const DeviceProfile& profile, const Operands& operands);
std::unique_ptr<const Strategy> make_simt_packed(const DeviceProfile& profile, const Operands& operands);
std::unique_ptr<const Strategy> make_simt_half(const DeviceProfile& profile, const Operands& operands);
std::unique_ptr<const Strategy> make_simt(const DeviceProfile& profile, const Operands& operands);

}  // namespace pumice::kernels::gemm
