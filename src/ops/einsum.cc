#include "ops/registry.h"

namespace pumice::ops {

Operators einsum_operators() { return {}; }

}  // namespace pumice::ops
