#include "ops/registry.h"

namespace pumice::ops {

Operators cast_operators() { return {}; }

}  // namespace pumice::ops
