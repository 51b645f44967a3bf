#include "ops/registry.h"

namespace pumice::ops {

Operators resize_operators() { return {}; }

}  // namespace pumice::ops
