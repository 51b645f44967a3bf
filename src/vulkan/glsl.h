// The shader compiler: GLSL in, SPIR-V out.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pumice::vulkan {

// Compiles a compute shader for Vulkan 1.2, unoptimised, since drivers do that anyway. Thread-safe. Pumice writes
// all of its GLSL itself, so a failure is Fault::kInternal; it quotes the offending lines.
std::vector<uint32_t> compile_glsl(const std::string& source);

// Whether the compiler knows GL_EXT_bfloat16.
bool glsl_has_bfloat16();

// Changes whenever the same source could give other SPIR-V.
std::string glsl_compiler_version();

}  // namespace pumice::vulkan
