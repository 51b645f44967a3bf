#include "ops/registry.h"

namespace pumice::ops {

Operators suppression_operators() { return {}; }

}  // namespace pumice::ops
