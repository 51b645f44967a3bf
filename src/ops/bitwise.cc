#include "ops/registry.h"

namespace pumice::ops {

Operators bitwise_operators() { return {}; }

}  // namespace pumice::ops
