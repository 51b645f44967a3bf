#include "ops/registry.h"

namespace pumice::ops {

Operators local_normalization_operators() { return {}; }

}  // namespace pumice::ops
