// lavapipe, which is there to test kernels. It takes Hopper's table, which has the most of them.
#include "hardware/architectures/derived.h"

namespace pumice {
namespace {

Architecture software() {
  Architecture table = hopper_architecture();
  table.name = "software";
  // It compiles each matrix instruction to hundreds of its own, and this strategy has the most in its loop. Its tests
  // choose another table.
  table.gemm.mma.tiles.clear();
  return table;
}

}  // namespace

const Architecture& software_architecture() { return built_once<software>(); }

}  // namespace pumice
