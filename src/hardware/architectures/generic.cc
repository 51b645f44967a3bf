// For a GPU that has no table of its own. No other GPU has been measured, so it borrows Hopper's tiles and rates, and
// leaves out what is known not to carry over.
#include "hardware/architecture.h"

namespace pumice {
namespace {

Architecture generic() {
  Architecture table = hopper_architecture();
  table.name = "generic";
  table.unit.shared_bytes.reset();
  // By NVIDIA's own figures, a GeForce's are only two to four times as fast as its fp32.
  table.has_fast_matrix_units = false;
  return table;
}

}  // namespace

const Architecture& generic_architecture() {
  static const Architecture& table = *new Architecture(generic());  // A run may still read it while the process exits.
  return table;
}

}  // namespace pumice
