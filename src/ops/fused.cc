#include "ops/registry.h"

namespace pumice::ops {

Operators fused_operators() { return {}; }

}  // namespace pumice::ops
