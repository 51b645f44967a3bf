// How the IR's types, constants and operations are spelled in GLSL.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ir/scalar.h"

namespace pumice::kernels {

// The type that a shader loads and stores: for a coded type, its codes.
inline ir::DataType in_memory(ir::DataType type) { return is_coded(type) ? unsigned_like(type) : type; }

// The type that a value has in a register. Integers narrower than 32 bits are widened, and wrapped by hand.
std::string_view register_type(ir::DataType type);
// The type of `components` elements in a register, or in memory. `components` is 1 or 4.
std::string register_type(ir::DataType type, int components);
std::string storage_type(ir::DataType type, int components);

std::string literal(const ir::Scalar& value);

// `type` is that of the last operand, and `result` that of the result. The operands are names or literals.
std::string operation(ir::Op op, ir::DataType type, ir::DataType result, std::span<const std::string> operands);

}  // namespace pumice::kernels
