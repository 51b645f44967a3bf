#include "kernels/gemm/gemv/gemv_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/numbers.h"
#include "kernels/gemm/gemv/hidden_layer.h"
#include "kernels/gemm/gemv/statistics.h"
#include "kernels/gemm/groups.h"

namespace pumice::kernels::gemm {

using namespace ir;
using enum Digit::Of;

namespace {

constexpr int kQuad = 4;        // The neighbouring columns that one thread sums.
constexpr int kCodeRun = 8;     // The codes along K that a thread decodes at a time.
constexpr int kLeastQuads = 2;  // In a workgroup. With fewer, it would use only part of each sector that it fetches.

constexpr int codes_in_chunk(int bits) { return 8 * kChunkBytes / bits; }
static_assert(kGemvCodeAlignment == codes_in_chunk(4));

Dim shift_of(const Dim& k, int bits) { return mod(k, 32 / bits) * bits; }

int power_of_two_from(int64_t least) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(least, 1, 1 << 30))));
}

class GemvKernel : public Kernel {
 public:
  GemvKernel(const Target& target, const Strategy& strategy)
      : target_(target),
        contract_(*target.node.as<Contract>()),
        loops_(GemmLoops::of(target.node)),
        extents_(loops_.extents()),
        batch_(GemmLoops::typical_extents(target.node).batch),
        statistics_(target.node),
        hidden_layer_(target),
        chunk_(strategy.traits().chunk_elements),
        step_(contract_.packed_codes ? codes_in_chunk(contract_.packed_codes->bits) : chunk_) {}

  // Memory is busy only while many threads wait for it. So a workgroup takes fewer columns until every unit has some,
  // and more threads share K until the units are full.
  Variant choose(Evaluator& sizes) const override {
    const int units = target_.profile.compute_units;
    // A free number of rows gets one row or all of them, since each choice is another shader.
    const int64_t rows = sizes(extents_.m);
    const int64_t most_rows = target_.architecture().gemm.max_gemv_rows;
    GemvVariant best{.rows = static_cast<int>(rows <= 1 ? 1 : extents_.m.constant().value_or(most_rows)),
                     .quads = kGemvCodePanel / kQuad};
    // But each workgroup would compute a hidden layer again.
    while (!contract_.hidden_layer && best.quads > kLeastQuads && groups(best, sizes) < units) best.quads /= 2;
    const int64_t busy = int64_t{units} * target_.architecture().unit.busy_threads;
    const int64_t wanted = pumice::ceil_div(busy, std::max<int64_t>(groups(best, sizes), 1));
    best.threads = std::clamp(power_of_two_from(std::min(wanted, steps() * best.quads)), least_threads(),
                              std::max(most_threads(best.rows), least_threads()));
    return best;
  }

  std::vector<Variant> variants(Evaluator& sizes) const override {
    const auto best = std::get<GemvVariant>(choose(sizes));
    std::vector<Variant> all{best};
    for (int quads = kGemvCodePanel / kQuad; quads >= kLeastQuads; quads /= 2) {
      for (int threads = least_threads(); threads <= most_threads(best.rows); threads *= 2) {
        const GemvVariant other{best.rows, quads, threads};
        if (other != best && (threads < 2 * steps() * quads || contract_.hidden_layer)) all.emplace_back(other);
      }
    }
    return all;
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    return {variant, groups(std::get<GemvVariant>(variant), sizes)};
  }

  std::string label(const Variant& variant) const override {
    const auto [rows, quads, threads] = std::get<GemvVariant>(variant);
    return fmt::format("rows={} columns={} threads={}", rows, kQuad * quads, threads);
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    const auto [rows, quads, threads] = std::get<GemvVariant>(variant);
    const Axis batch{"batch", loops_.batch};
    const Axis m{"row", loops_.m, rows};
    const Axis n{"column", loops_.n, kQuad * quads};
    const std::optional<PackedCodes>& codes = contract_.packed_codes;
    const int run = codes ? kCodeRun : step_;

    ShaderWriter shader(target_, width);
    shader.define({{"THREADS", threads},
                   {"ROWS", rows},
                   {"QUADS", quads},
                   {"RUN", run},
                   {"TILES_N", n.blocks()},
                   {"ALL_QUADS", ceil_div(n.extent(), kQuad)},
                   {"LEVELS", std::bit_width(static_cast<unsigned>(threads / quads)) / 2},
                   {"STEPS", steps()}});
    Holes holes{{"fetch_lhs", statistics_.write_lhs(shader, Statistics::As::kFloats, rows, run, steps() * step_ / run)},
                {"finish", write_epilogue(shader, contract_.result(), kQuad, std::array{batch, m, n})}};
    holes.merge(statistics_.write(shader, rows, threads));
    holes.merge(hidden_layer_.write(shader, threads));
    holes.merge(write_groups(shader));
    if (codes) {
      define_codes(shader, *codes);
      return shader.finish("kernels/gemm/gemv/gemv_codes.glsl", holes);
    }

    // As the strategies pack them, a chunk of halves runs along K, and one of floats along N.
    const bool along_k = chunk_ > kQuad;
    if (along_k) shader.use(DataType::kFloat16);
    shader.define({{"RHS_ALONG_K", along_k}});
    const Axis quad{.name = "quad", .variable = loops_.n, .block = kQuad, .readable_to = kQuad};
    const Axis k{
        .name = "step", .variable = loops_.k, .block = step_, .is_summed = true, .readable_to = along_k ? step_ : 1};
    holes["fetch_rhs"] = write_fetch(shader, contract_.rhs, chunk_, 1, batch, along_k ? quad : k, along_k ? k : quad);
    return shader.finish("kernels/gemm/gemv/gemv_floats.glsl", holes);
  }

 private:
  // Along K. A thread takes one at a time, which is four chunks of the weight.
  int64_t steps() const {
    const int64_t k = extents_.k.offset();
    return pumice::ceil_div(contract_.packed_codes ? round_up(k, int64_t{kGemvCodeAlignment}) : k, step_);
  }

  int64_t groups(const GemvVariant& variant, Evaluator& sizes) const {
    return sizes(extents_.m) == 0 ? 0 : sizes(batch_) * pumice::ceil_div(sizes(extents_.n), kQuad * variant.quads);
  }

  int least_threads() const {
    return std::max(target_.architecture().gemm.min_gemv_threads, hidden_layer_.least_threads());
  }
  int most_threads(int rows) const {
    const DeviceProfile& profile = target_.profile;
    const int fitting =
        std::min({target_.architecture().gemm.max_gemv_threads, profile.max_threads,
                  (profile.shared_bytes - statistics_.shared_bytes(rows) - hidden_layer_.shared_bytes()) /
                      (rows * kChunkBytes)});
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(fitting)));
  }

  void define_codes(ShaderWriter& shader, const PackedCodes& codes) const {
    const auto address = [](TensorId id) { return Parameter{.kind = Parameter::Kind::kAddress, .tensor = id}; };
    const DataType scales = target_.graph.tensors[codes.scales].storage;
    shader.use(scales);
    shader.define({{"CODE_BITS", codes.bits},
                   {"CODES", address(codes.codes)},
                   {"SCALES", address(codes.scales)},
                   {"HALF_SCALES", scales == DataType::kFloat16},
                   {"BLOCK", codes.block},
                   {"ZERO_POINT", codes.zero_point}});
    if (codes.zero_points >= 0) shader.define({{"ZERO_POINTS", address(codes.zero_points)}});
  }

  Target target_;
  const Contract& contract_;
  GemmLoops loops_;
  GemmLoops extents_;
  Dim batch_;  // That the grid covers.
  Statistics statistics_;
  HiddenLayer hidden_layer_;
  int chunk_;  // The elements in a chunk of the weight, unless it is quantised.
  int step_;
};

}  // namespace

std::optional<QuantizedLayout> gemv_code_layout(int bits, int64_t block) {
  if (block % kCodeRun != 0) return std::nullopt;
  constexpr int kQuads = kGemvCodePanel / kQuad;
  const PackedLayout codes{
      {kN, kGemvCodePanel}, {kK, codes_in_chunk(bits)},  // Which step of which panel.
      {kN, 1, kQuad},                                    // Which of a thread's four loads, each of one column.
      {kN, kQuad, kQuads},                               // Which thread.
      {kK, 32 / bits, 4},                                // Which word of the load.
  };
  return QuantizedLayout{.codes = codes,
                         .scales = {{kN, kGemvCodePanel}, {kK, block}, {kN, 1, kGemvCodePanel}},
                         .zero_points = {{kN, kGemvCodePanel}, {kK, block}, {kN, kQuad, kQuads}},
                         .shift_of = shift_of};
}

std::unique_ptr<Kernel> make_gemv_kernel(const Target& target, const Strategy& strategy) {
  return std::make_unique<GemvKernel>(target, strategy);
}

}  // namespace pumice::kernels::gemm
