#include "ops/registry.h"

namespace pumice::ops {

Operators quantized_product_operators() { return {}; }

}  // namespace pumice::ops
