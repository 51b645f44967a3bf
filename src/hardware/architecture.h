// How a family of GPUs performs. Every number that was tuned for some hardware is in one of these tables, which live in
// architectures/. They change speed, and the order of sums, but never whether a result is right.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "hardware/device_profile.h"

namespace pumice {

// Kernels share work among at least so many lanes. Narrower subgroups go unused.
constexpr int kLeastSubgroupSize = 4;

// What decides occupancy: how many workgroups are resident on one compute unit (an SM, CU or Xe core) at a time.
struct ComputeUnit {
  int registers = 0;  // Of 32 bits.
  int threads = 0;
  std::optional<int> shared_bytes;  // Unset: as many as one workgroup may use.
  int fp32_lanes = 0;               // Multiply-adds in one cycle.
  int busy_threads = 0;             // Enough resident threads to hide the latency of memory.
  double memory_bandwidth = 0;      // Its share of the device's, in GB/s.

  // The floating-point operations that it may get in one submission. That keeps a desktop responsive, and is far from
  // the two seconds after which a watchdog resets the GPU.
  int64_t submission_work = 0;

  // If set, the next figures are for the least subgroup size, and a lane of a subgroup twice as wide has half as many.
  bool lanes_share_registers = false;
  int max_thread_registers = 0;
  int address_registers = 0;  // What a thread of a GEMM keeps beside its operands and sums.
  // A kernel spills once its estimate passes this. Near the limit, compilers keep less in flight than is estimated.
  int registers_before_spilling = 0;
  int spills_that_double_time = 0;
};

// How a workgroup's tile of a GEMM is cut up. kernels/gemm/strategy.h has a picture.
struct GemmTile {
  MatrixShape fragments;  // In one subtile.
  MatrixShape subtiles;   // In the tile. More than one along K is sliced-K: they add up their sums at the end.
  // For the strategies that work in registers: lhs passes through shared memory, so it is fetched only once.
  bool shares_lhs = false;

  auto operator<=>(const GemmTile&) const = default;
};

// The coefficients of the cost model in kernels/gemm/cost.h, in roughly microseconds. Only their ratios matter.
struct GemmRates {
  double multiply_add = 0;
  double fetched_byte = 0;       // From the L2 cache.
  double private_byte = 0;       // That each subtile fetches for itself: of lhs, or from shared memory.
  double converted_element = 0;  // From fp32 to bf16x3, or to an opaque layout.
  double summed_element = 0;     // Of lhs, in a GEMM that also sums its rows.
  double finished_sum = 0;       // In the epilogue.
  double sliced_sum = 0;         // Handed between the subtiles of sliced-K.
  double split_sum = 0;          // Handed between the workgroups of split-K.
  double wave_latency = 0;       // A wave is the workgroups that are resident together.
  double k_tile_latency = 0;
  double split_latency = 0;
  double idleness = 0;  // How much longer work takes with only one resident thread for each fp32 lane.
};

struct GemmTuning {
  struct Entry {
    GemmTile tile;
    // Free sizes choose among these alone, since each choice is another shader. Keep them few.
    bool for_free_sizes = false;
  };
  // A strategy is used only if one of them fits the device. Of two with the same cost, the earlier is chosen.
  std::vector<Entry> tiles;
  GemmRates rates;
  int64_t min_k_to_split = 0;
};

struct Architecture {
  std::string_view name;
  // Whether its tiles were timed on such a GPU. If not, a variant that the driver finds to spill gives way to another.
  bool is_measured = false;
  ComputeUnit unit;
  int subgroup_size = 0;  // What a variant asks for unless it has a reason, where the driver offers a choice.
  // Whether the matrix units are eight or more times as fast as fp32 arithmetic, which makes bf16x3 pay.
  bool has_fast_matrix_units = false;
  // Whether it may also be drawing a desktop. Work then goes to a compute-only queue, which runs beside the desktop's.
  bool draws_desktop = false;
  double dispatch_latency = 0;  // The microseconds that a short dispatch takes, with the barrier before it.

  struct Gemm {
    GemmTuning simt, coopmat, mma_opaque, mma, bf16x3;  // For each strategy.
    int simt_subgroup_size = 0;                         // 0 leaves it to the driver.
    std::vector<int> split_k;                           // The numbers of workgroups that may share a tile.
    int64_t max_gemv_rows = 0;                          // With no more rows, rhs is reduced straight from memory.
    int min_gemv_threads = 0;                           // In a workgroup.
    int max_gemv_threads = 0;
    // For the GEMV on matrix units.
    int64_t max_mma_gemv_rows = 0;
    int max_mma_gemv_threads = 0;
    int mma_gemv_chunks = 0;  // Of the weight, that a thread loads at a time.

    // For halves without matrix units. The first also serves the dot product. The second has tiles only where packed
    // fp16 has twice the rate of fp32.
    GemmTuning simt_half, simt_packed;

    // These are for the strategies that work in registers.
    bool prefetches_weights = true;  // A K tile ahead. That can take twice the registers for them.
    int max_early_loads = 0;         // Of the epilogue's, which are all in flight before its first store.
    int max_prefetched_vectors = 0;  // A thread with no more to store makes those loads before the main loop.
    int max_unrolled_fragments = 0;  // A main loop that multiplies no more is unrolled whole.
    int sliced_k_bytes = 0;          // The shared memory through which the subtiles of sliced-K add up their sums.
  } gemm;

  // kernels/attention/tiling.cc says how each is used.
  struct Attention {
    int max_whole_head = 0;            // One subgroup keeps a head of no more channels in its registers.
    int max_head_size_per_lane = 0;    // Without matrix units.
    int max_small_heads = 0;           // The sizes of a key and a value together that leave room for long key blocks.
    int max_heads_for_four_lanes = 0;  // The same that four lanes can hold, without matrix units.
    int other_registers = 0;           // That a thread needs beside its queries, outputs, scores and prefetched keys.
    int subgroups = 0;                 // In a usual workgroup.
    int key_fragments = 0;             // In its block of keys.
    int max_resident_workgroups = 0;   // More on a unit gain nothing.
    int min_long_key_blocks = 0;       // A sequence of this many doubled blocks is long enough to gain from them.

    // For flash-decoding.
    int max_decoding_queries = 0;
    int decoding_queries = 0;  // That a workgroup takes together, if they share their keys.
    int decoding_subgroups = 0;
    int decoding_keys_per_thread = 0;
    int key_blocks_per_split = 0;
    int max_key_splits = 0;

    // Without matrix units. The first block, and the one for many queries, must fit any device.
    struct SimtBlock {
      int threads = 0;
      int key_slices = 0;
    };
    std::vector<int> simt_queries;  // That a set of lanes may have: 4, 2 or 1. Fewer take fewer registers.
    std::vector<SimtBlock> simt_blocks;
    SimtBlock simt_for_many_queries, simt_for_few_queries;  // Free sizes choose between these two.
    int simt_key_runs = 0;  // In a block of keys, with small heads. Larger ones get half as many.
    // For the estimate of their time.
    double fetch_instructions = 0;     // For each element of a key or a value.
    double softmax_instructions = 0;   // For each key.
    double epilogue_instructions = 0;  // For each element of the head that the thread holds.
    double idleness = 0;  // The latency that no other thread hides, as so many more threads on each fp32 lane.
  } attention;

  struct Reduce {
    int threads = 0;              // In a workgroup that holds several rows.
    int min_threads = 0;          // The fewest in such a workgroup.
    int many_threads = 0;         // The most in such a workgroup, and in a row that only needs them for coalescing.
    int max_threads = 0;          // In a row that has a workgroup to itself.
    int min_thread_vectors = 0;   // Of its row, that a thread should have to itself.
    int max_unrolled = 0;         // Iterations of a thread's loop over its row.
    int max_cached_values = 0;    // Of a row, that a thread keeps in registers between reductions.
    int64_t max_fused_row = 0;    // The reader of a longer row's result is better spread over the whole device.
    int64_t max_folded_norm = 0;  // In elements. Folding a larger norm into a GEMM costs more than its dispatch.
  } reduce;

  // A workgroup takes a whole row, so a few long rows would leave most of the GPU idle. They are cut into parts.
  struct LongRows {
    struct Threshold {
      int64_t min_length = 0;
      int64_t max_rows = 0;
    };
    Threshold one_reduction;
    Threshold several_reductions;   // Each then reads the row again, in two dispatches, so rows must be longer to gain.
    Threshold image_norms;          // A norm whose rows span an image. With channels last, those also lie interleaved.
    int64_t wanted_norm_parts = 0;  // Of all the channels of a norm together.
    int64_t wanted_parts = 0;       // Of all the rows together.
    int64_t min_part = 0;
    int64_t part_alignment = 0;
    int64_t max_scan_row = 0;  // A longer scan is cut into blocks.
    int64_t scan_block = 0;
  } long_rows;

  int elementwise_threads = 0;  // In a workgroup of a Map, a Scan or a Sort.
};

// The file of each says which GPUs it is for.
const Architecture& hopper_architecture();
const Architecture& geforce_architecture();
const Architecture& gcn_architecture();
const Architecture& rdna2_architecture();
const Architecture& rdna3_architecture();
const Architecture& rdna4_architecture();
const Architecture& xe_lp_architecture();
const Architecture& xe_hpg_architecture();
const Architecture& xe2_architecture();
const Architecture& apple_architecture();
const Architecture& software_architecture();

// How many registers a kernel may be estimated to need in each thread, with subgroups of this size. 0 is the least
// size.
int register_budget(const DeviceProfile& profile, int subgroup_size);

std::span<const Architecture* const> architectures();

// Rejects a name that no table has.
const Architecture& architecture_named(std::string_view name);

}  // namespace pumice
