#include "ops/registry.h"

namespace pumice::ops {

Operators linear_algebra_operators() { return {}; }

}  // namespace pumice::ops
