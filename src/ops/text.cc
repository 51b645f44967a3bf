#include "ops/registry.h"

namespace pumice::ops {

Operators text_operators() { return {}; }

}  // namespace pumice::ops
