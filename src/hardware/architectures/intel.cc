// Intel's GPUs. A unit is an Xe core, or on Xe-LP a dual subslice. None was measured. The sizes are those of Intel's
// oneAPI GPU optimisation guide.
//
// A hardware thread runs one subgroup, and has 128 vector registers whatever that subgroup's size. So a subgroup of the
// least size gives each lane 128, and one twice as wide only 64. Kernels that keep much in registers take the least.
#include "hardware/architectures/derived.h"

namespace pumice {
namespace {

constexpr int kVectorRegisters = 128;

void set_unit(Architecture& table, int hardware_threads, int least_subgroup) {
  table.unit.registers = hardware_threads * kVectorRegisters * least_subgroup;
  table.unit.threads = hardware_threads * 32;
  table.gemm.simt_subgroup_size = least_subgroup;
}

// Iris Xe, and UHD Graphics from the 11th generation on. Older ones get this table too. A unit has 16 EUs of 7 threads.
Architecture xe_lp() {
  Architecture table = generic_architecture();
  table.name = "xe_lp";
  table.subgroup_size = 16;
  table.unit.shared_bytes = 128 << 10;
  table.unit.lanes_share_registers = true;
  set_unit(table, 16 * 7, 8);
  table.reduce.max_unrolled = table.reduce.max_cached_values = 16;
  table.attention.decoding_queries = 2;
  table.attention.decoding_keys_per_thread = 1;
  scale_rates(table, 128, 0);
  return table;
}

// The Arc A series, and the Arc graphics of Meteor Lake and Arrow Lake. A unit has 16 vector engines of 8 threads.
Architecture xe_hpg() {
  Architecture table = xe_lp();
  table.name = "xe_hpg";
  set_unit(table, 16 * 8, 8);
  return table;
}

// The Arc B series, Lunar Lake and later. A unit has 8 vector engines of 8 threads, with registers twice as wide.
Architecture xe2() {
  Architecture table = xe_hpg();
  table.name = "xe2";
  set_unit(table, 8 * 8, 16);
  table.reduce = generic_architecture().reduce;
  // A fragment has only 8 rows. With more than one along K, Mesa's compiler spills all but the smallest subtiles.
  table.gemm.coopmat.tiles = {
      {{.fragments = {2, 2, 1}, .subtiles = {8, 4, 1}}, kFree},
      {{.fragments = {2, 2, 1}, .subtiles = {4, 2, 1}}, kFree},
      {{.fragments = {2, 2, 1}, .subtiles = {4, 2, 2}}},
      {{.fragments = {2, 2, 1}, .subtiles = {2, 2, 2}}},
      {{.fragments = {2, 1, 1}, .subtiles = {4, 4, 2}}},
      {{.fragments = {2, 2, 1}, .subtiles = {1, 1, 4}}, kFree},
      {{.fragments = {2, 1, 1}, .subtiles = {2, 2, 2}}},
      {{.fragments = {1, 1, 2}, .subtiles = {1, 1, 8}}},
      {{.fragments = {1, 1, 2}, .subtiles = {2, 1, 1}}},
  };
  // Mesa's compiler also copies the sums at each instruction, so it fits only the subtiles of one fragment.
  table.gemm.prefetches_weights = false;
  table.gemm.mma.tiles = table.gemm.mma_opaque.tiles = {
      {{.fragments = {2, 1, 1}, .subtiles = {4, 8, 1}, .shares_lhs = true}},
      {{.fragments = {2, 1, 1}, .subtiles = {2, 8, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {2, 1, 1}, .subtiles = {2, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {2, 1, 1}, .subtiles = {1, 4, 2}, .shares_lhs = true}},
      {{.fragments = {1, 1, 1}, .subtiles = {4, 4, 1}, .shares_lhs = true}},
      {{.fragments = {1, 1, 1}, .subtiles = {4, 2, 1}, .shares_lhs = true}},
      {{.fragments = {1, 1, 1}, .subtiles = {1, 4, 4}, .shares_lhs = true}, kFree},
      {{.fragments = {1, 1, 1}, .subtiles = {1, 1, 8}}, kFree},
  };
  table.attention.subgroups = 8;
  table.attention.decoding_keys_per_thread = 2;
  scale_rates(table, 128, 1024);
  return table;
}

}  // namespace

const Architecture& xe_lp_architecture() { return built_once<xe_lp>(); }
const Architecture& xe_hpg_architecture() { return built_once<xe_hpg>(); }
const Architecture& xe2_architecture() { return built_once<xe2>(); }

}  // namespace pumice
