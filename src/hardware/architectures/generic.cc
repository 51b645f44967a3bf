// For a GPU that has no table of its own. It assumes few registers and little shared memory, since a tile that is too
// small costs far less than one that spills. The other tables that were never measured start from it.
#include "hardware/architectures/derived.h"

namespace pumice {
namespace {

// Each shape is {m, n, k}. A thread has at most 32 sums.
std::vector<GemmTuning::Entry> simt_tiles() {
  return {
      {{.fragments = {2, 1, 2}, .subtiles = {16, 16, 1}}, kFree},
      {{.fragments = {2, 1, 2}, .subtiles = {8, 16, 1}}},
      {{.fragments = {1, 1, 4}, .subtiles = {16, 16, 1}}, kFree},
      {{.fragments = {1, 1, 2}, .subtiles = {8, 8, 4}}},
      {{.fragments = {1, 1, 2}, .subtiles = {8, 8, 2}}, kFree},
      {{.fragments = {1, 1, 2}, .subtiles = {32, 4, 1}}},
      {{.fragments = {1, 1, 1}, .subtiles = {4, 8, 4}}},
      {{.fragments = {1, 1, 1}, .subtiles = {2, 8, 8}}, kFree},
  };
}

std::vector<GemmTuning::Entry> simt_half_tiles() {
  return {
      {{.fragments = {2, 1, 2}, .subtiles = {16, 16, 1}}, kFree},
      {{.fragments = {2, 1, 2}, .subtiles = {8, 16, 1}}},
      {{.fragments = {1, 1, 4}, .subtiles = {16, 16, 1}}, kFree},
      {{.fragments = {1, 1, 2}, .subtiles = {8, 8, 4}}},
      {{.fragments = {1, 1, 2}, .subtiles = {8, 8, 2}}, kFree},
      {{.fragments = {1, 1, 2}, .subtiles = {32, 4, 1}}},
      {{.fragments = {1, 1, 1}, .subtiles = {4, 8, 4}}},
      {{.fragments = {1, 1, 1}, .subtiles = {2, 8, 8}}, kFree},
  };
}

std::vector<GemmTuning::Entry> coopmat_tiles() {
  return {
      {{.fragments = {2, 2, 2}, .subtiles = {4, 2, 1}}, kFree},
      {{.fragments = {2, 2, 2}, .subtiles = {2, 2, 1}}, kFree},
      {{.fragments = {2, 2, 1}, .subtiles = {2, 2, 2}}},
      {{.fragments = {2, 2, 2}, .subtiles = {4, 1, 1}}},
      {{.fragments = {2, 2, 1}, .subtiles = {1, 1, 4}}, kFree},
      {{.fragments = {1, 1, 2}, .subtiles = {1, 1, 8}}},
      {{.fragments = {1, 1, 2}, .subtiles = {2, 1, 1}}},
  };
}

std::vector<GemmTuning::Entry> mma_tiles() {
  return {
      {{.fragments = {2, 1, 1}, .subtiles = {2, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {2, 1, 1}, .subtiles = {1, 4, 1}, .shares_lhs = true}},
      {{.fragments = {2, 1, 1}, .subtiles = {2, 2, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {2, 1, 1}, .subtiles = {4, 1, 1}, .shares_lhs = true}},
      {{.fragments = {2, 1, 1}, .subtiles = {1, 1, 4}, .shares_lhs = true}, kFree},
      {{.fragments = {1, 1, 1}, .subtiles = {1, 1, 8}, .shares_lhs = true}},
  };
}

Architecture generic() {
  Architecture table = hopper_architecture();
  table.name = "generic";
  table.is_measured = false;
  table.draws_desktop = true;
  table.has_fast_matrix_units = false;
  table.unit.registers = 32768;
  table.unit.threads = 1024;
  table.unit.memory_bandwidth = 7;  // Consumer GPUs of all makers have from 6 to 17.
  table.unit.shared_bytes.reset();
  table.unit.max_thread_registers = 128;
  // This and the next two are set by what Mesa's compilers for Intel and Apple spill.
  table.unit.registers_before_spilling = 150;
  table.unit.address_registers = 32;
  table.attention.other_registers = 64;
  // ggml found about 24 GFLOP to be safe on a Radeon 780M, which has 12 units.
  table.unit.submission_work = int64_t{1} << 31;

  table.gemm.simt.tiles = simt_tiles();
  table.gemm.simt_half.tiles = simt_half_tiles();
  table.gemm.simt_packed.tiles.clear();
  table.gemm.max_gemv_threads = table.gemm.max_mma_gemv_threads = 256;
  table.gemm.coopmat.tiles = coopmat_tiles();
  table.gemm.mma.tiles = table.gemm.mma_opaque.tiles = mma_tiles();
  table.gemm.max_early_loads = 2;
  table.gemm.max_prefetched_vectors = 1;
  table.gemm.max_unrolled_fragments = 2;

  table.attention.key_fragments = 2;
  table.attention.decoding_keys_per_thread = 2;
  table.attention.simt_queries = {4, 2, 1};
  table.attention.simt_blocks = {{128, 2}, {128, 1}, {256, 1}, {256, 2}, {256, 4}};
  table.attention.simt_for_few_queries = {256, 4};
  table.attention.simt_key_runs = 2;

  table.reduce.min_threads = 64;
  table.reduce.max_unrolled = table.reduce.max_cached_values = 32;
  return table;
}

}  // namespace

const Architecture& generic_architecture() { return built_once<generic>(); }

}  // namespace pumice
