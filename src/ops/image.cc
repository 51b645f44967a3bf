#include "ops/registry.h"

namespace pumice::ops {

Operators image_operators() { return {}; }

}  // namespace pumice::ops
