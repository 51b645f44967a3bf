#include "ops/registry.h"

namespace pumice::ops {

Operators random_operators() { return {}; }

}  // namespace pumice::ops
