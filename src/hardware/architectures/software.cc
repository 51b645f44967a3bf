// lavapipe, which is there to test kernels. Compiling them is most of a test's time, and grows with their length. So it
// has Hopper's table with only the shortest code. The tests of other tiles choose another table.
#include "hardware/architectures/derived.h"

namespace pumice {
namespace {

Architecture software() {
  Architecture table = hopper_architecture();
  table.name = "software";
  table.gemm.simt.tiles = table.gemm.simt_packed.tiles = {
      {{.fragments = {1, 1, 1}, .subtiles = {8, 8, 2}}, kFree},
      {{.fragments = {1, 1, 1}, .subtiles = {2, 8, 4}}, kFree},
  };
  table.gemm.coopmat.tiles = {
      {{.fragments = {1, 1, 2}, .subtiles = {4, 4, 1}}, kFree},
      {{.fragments = {1, 1, 2}, .subtiles = {1, 1, 4}}, kFree},
  };
  // It compiles each matrix instruction to hundreds of its own, and these have the most in their loops.
  table.gemm.mma.tiles.clear();
  table.gemm.mma_opaque.tiles.clear();
  table.attention.key_fragments = table.attention.simt_key_runs = 2;
  table.reduce.max_unrolled = 8;
  return table;
}

}  // namespace

const Architecture& software_architecture() { return built_once<software>(); }

}  // namespace pumice
