// Tensors made from sizes.
#pragma once

#include <span>

#include "ops/call.h"

namespace pumice::ops {

// The element at `position` of a short list.
Expr pick(std::span<const Dim> values, const Dim& position);

}  // namespace pumice::ops
