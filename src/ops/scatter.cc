#include "ops/registry.h"

namespace pumice::ops {

Operators scatter_operators() { return {}; }

}  // namespace pumice::ops
