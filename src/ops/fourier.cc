#include "ops/registry.h"

namespace pumice::ops {

Operators fourier_operators() { return {}; }

}  // namespace pumice::ops
