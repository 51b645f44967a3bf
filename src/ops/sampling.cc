#include "ops/registry.h"

namespace pumice::ops {

Operators sampling_operators() { return {}; }

}  // namespace pumice::ops
