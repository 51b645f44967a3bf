#include "ops/registry.h"

namespace pumice::ops {

Operators region_operators() { return {}; }

}  // namespace pumice::ops
