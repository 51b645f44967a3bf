#include "ops/registry.h"

namespace pumice::ops {

Operators quantize_operators() { return {}; }

}  // namespace pumice::ops
