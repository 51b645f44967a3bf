#include "ops/registry.h"

namespace pumice::ops {

Operators recurrent_operators() { return {}; }

}  // namespace pumice::ops
