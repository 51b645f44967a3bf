#include "ops/registry.h"

namespace pumice::ops {

Operators sorting_operators() { return {}; }

}  // namespace pumice::ops
