// lavapipe, which is there to test kernels. It takes Hopper's table, which has the most of them.
#include "hardware/architectures/derived.h"

namespace pumice {
namespace {

Architecture software() {
  Architecture table = hopper_architecture();
  table.name = "software";
  return table;
}

}  // namespace

const Architecture& software_architecture() { return built_once<software>(); }

}  // namespace pumice
