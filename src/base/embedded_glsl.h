// The GLSL files under src/, which the build embeds in the library.
#pragma once

#include <string_view>

namespace pumice {

// `path` starts at src/, as in an #include.
std::string_view embedded_glsl(std::string_view path);

}  // namespace pumice
