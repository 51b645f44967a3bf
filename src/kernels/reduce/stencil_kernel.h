// The kernel for a Reduce whose rows are overlapping windows. stencil.glsl has the method.
#pragma once

#include <memory>

#include "kernels/kernel.h"

namespace pumice::kernels {

// `general` takes any Reduce. It is returned if the node is no stencil, and otherwise serves the small images.
std::unique_ptr<Kernel> with_stencil(const Target& target, std::unique_ptr<Kernel> general);

}  // namespace pumice::kernels
