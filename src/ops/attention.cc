#include "ops/registry.h"

namespace pumice::ops {

Operators attention_operators() { return {}; }

}  // namespace pumice::ops
