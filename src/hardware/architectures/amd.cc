// AMD's GPUs. A unit is a CU, which from RDNA on is half of a workgroup processor. None was measured. The sizes are
// those of AMD's instruction set guides, as Mesa's src/amd/common/ac_gpu_info.c has them.
#include <utility>

#include "hardware/architectures/derived.h"

namespace pumice {
namespace {

constexpr int kVgprs = 256;          // The most that a wave can address.
constexpr int kLdsBytes = 64 << 10;  // A CU's local data share, which is its shared memory.

// Polaris, Vega and the Vega APUs. A CU has four SIMDs of 16 lanes, each with 256 registers for 64 threads. So a kernel
// with over 128 registers, or over a quarter of the shared memory, leaves a SIMD one wave and nothing to hide its
// latency. The generic tiles stay within that.
Architecture gcn() {
  Architecture table = generic_architecture();
  table.name = "gcn";
  table.subgroup_size = 64;
  table.unit.registers = 4 * kVgprs * 64;
  table.unit.threads = 4 * 10 * 64;
  table.unit.shared_bytes = kLdsBytes;
  table.unit.max_thread_registers = kVgprs;
  // Vega has packed fp16. On Polaris each half would take an instruction to convert, which costs more than it saves.
  std::swap(table.gemm.simt_packed.tiles, table.gemm.simt_half.tiles);
  table.attention.decoding_subgroups = 4;
  scale_rates(table, 64, 0);
  return table;
}

// The RX 5000 and 6000 series, and the Steam Deck. A CU has two SIMDs of 32 lanes, each with 1,024 registers for 32
// threads. A thread has as many registers as on Hopper, so it takes those tiles.
Architecture rdna2() {
  Architecture table = geforce_architecture();
  table.name = "rdna2";
  table.unit.registers = 2 * 1024 * 32;
  table.unit.threads = 2 * 16 * 32;
  table.unit.shared_bytes = kLdsBytes;
  table.unit.max_thread_registers = table.unit.registers_before_spilling = kVgprs;
  table.unit.submission_work = generic_architecture().unit.submission_work;
  table.gemm.simt_half.tiles = table.gemm.simt_packed.tiles;
  scale_rates(table, 64, 0);
  return table;
}

// The RX 7000 series and the Radeon 700M and 800M. They add WMMA matrix instructions, and dual issue of multiply-adds.
// The largest chips have half as many registers again, which this leaves unused.
Architecture rdna3() {
  Architecture table = rdna2();
  table.name = "rdna3";
  // Two lanes hold each operand, so a fragment is half as wide as Hopper's and takes more registers.
  table.gemm.mma.tiles = {
      {{.fragments = {4, 2, 1}, .subtiles = {2, 4, 1}, .shares_lhs = true}},
      {{.fragments = {4, 2, 1}, .subtiles = {1, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {4, 2, 1}, .subtiles = {2, 2, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {2, 2, 2}, .subtiles = {1, 4, 1}, .shares_lhs = true}, kFree},
      {{.fragments = {2, 2, 2}, .subtiles = {2, 2, 1}, .shares_lhs = true}},
      {{.fragments = {2, 2, 1}, .subtiles = {4, 1, 1}, .shares_lhs = true}},
      {{.fragments = {2, 2, 1}, .subtiles = {1, 2, 4}, .shares_lhs = true}},
      {{.fragments = {2, 2, 1}, .subtiles = {1, 1, 4}}, kFree},
      {{.fragments = {1, 2, 2}, .subtiles = {1, 1, 4}}},
      {{.fragments = {1, 1, 2}, .subtiles = {1, 1, 8}}, kFree},
  };
  scale_rates(table, 128, 256);
  return table;
}

// The RX 9000 series.
Architecture rdna4() {
  Architecture table = rdna3();
  table.name = "rdna4";
  table.unit.registers = 2 * 1536 * 32;
  table.gemm.mma.tiles = hopper_architecture().gemm.mma.tiles;
  scale_rates(table, 128, 512);
  return table;
}

}  // namespace

const Architecture& gcn_architecture() { return built_once<gcn>(); }
const Architecture& rdna2_architecture() { return built_once<rdna2>(); }
const Architecture& rdna3_architecture() { return built_once<rdna3>(); }
const Architecture& rdna4_architecture() { return built_once<rdna4>(); }

}  // namespace pumice
