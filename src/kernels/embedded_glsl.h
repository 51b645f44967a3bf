// The files of glsl/, which the build embeds.
#pragma once

#include <string_view>

namespace pumice::kernels {

std::string_view embedded_glsl(std::string_view file_name);

}  // namespace pumice::kernels
