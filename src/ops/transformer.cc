#include "ops/registry.h"

namespace pumice::ops {

Operators transformer_operators() { return {}; }

}  // namespace pumice::ops
