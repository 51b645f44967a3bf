#include "ops/registry.h"

namespace pumice::ops {

Operators loss_operators() { return {}; }

}  // namespace pumice::ops
