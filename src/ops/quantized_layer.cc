#include "ops/registry.h"

namespace pumice::ops {

Operators quantized_layer_operators() { return {}; }

}  // namespace pumice::ops
