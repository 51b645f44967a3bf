#include "ops/registry.h"

namespace pumice::ops {

Operators trigonometry_operators() { return {}; }

}  // namespace pumice::ops
