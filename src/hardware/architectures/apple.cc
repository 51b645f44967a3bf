// Apple's M series. A unit is a GPU core. None was measured. Apple states the subgroup's size and the 32 KiB of
// threadgroup memory in its Metal feature set tables. It does not state the registers, which are as Mesa's compiler for
// these GPUs (src/asahi) allocates them: at most 128 for a thread, with fewer threads resident as it takes more.
#include "hardware/architectures/derived.h"

namespace pumice {
namespace {

Architecture apple() {
  Architecture table = generic_architecture();
  table.name = "apple";
  table.unit.registers = 53248;
  table.reduce.min_threads = 32;
  scale_rates(table, 128, 0);
  return table;
}

}  // namespace

const Architecture& apple_architecture() { return built_once<apple>(); }

}  // namespace pumice
