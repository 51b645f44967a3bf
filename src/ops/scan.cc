#include "ops/registry.h"

namespace pumice::ops {

Operators scan_operators() { return {}; }

}  // namespace pumice::ops
