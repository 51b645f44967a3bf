// Assembles one shader: a skeleton, its macros, and the run-time parameters that its code turned out to need.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "kernels/codegen/chunk.h"
#include "kernels/codegen/skeleton.h"
#include "kernels/kernel.h"

namespace pumice::kernels {

// The value of a skeleton's parameter. The cases are those of MacroType, in order.
using Macro = std::variant<bool, int64_t, ir::Dim, Parameter, std::string>;

// The elements in a chunk of a tensor's storage, but from 4 to 8.
int vector_width(const ir::Tensor& tensor);

// The number of one of a shader's range checks, if values need one. See range_checks.glsl.
using RangeCheck = std::optional<int>;

class ShaderWriter {
 public:
  ShaderWriter(const Target& target, IndexWidth width);

  const ir::Graph& graph() const { return target_.graph; }
  const ir::Node& node() const { return target_.node; }
  bool has_wide_indices() const { return width_ == IndexWidth::k64; }

  // The parameters that the skeletons declare.
  void define(std::initializer_list<std::pair<std::string_view, Macro>> macros);
  void use_subgroups(int size) { shader_.subgroup_size = size; }  // 0 uses none.
  void use_matrices();
  void use_mma();                            // For mma.glsl, which may only emulate the matrix units.
  void use_bfloat16() { bfloat16_ = true; }  // As the operands of mma.glsl.
  void use_scratch();                        // Defines the parameters of scratch.glsl.
  void use_int8_dot_product() { int8_dot_product_ = target_.profile.int8_dot_product; }
  void use_power(ir::DataType type) { powers_.insert(type); }  // Adds power.glsl.

  // For what the node stores, and for an operand that it rounds to fp16.
  RangeCheck check_output();
  RangeCheck check_operand(const ir::Expr& operand);
  int add_range_check(const ir::Narrowings& narrowings);

  // Each returns the GLSL for a uniform value.
  std::string parameter(const Parameter& parameter);
  std::string index(const ir::Dim& uniform);
  std::string value(const ir::Expr& uniform);
  // The element or vector at `index + displacement`, in units of `components` elements. Eight halves are a uvec4.
  std::string element(ir::TensorId tensor, ir::DataType storage, int components, std::string_view index,
                      int64_t displacement);

  // A statement that sets the `bits` of the tensor's 32-bit word `index` to those of `value`, or keeps the larger word.
  std::string set_bits(ir::TensorId tensor, std::string_view index, std::string_view bits, std::string_view value);
  std::string keep_largest(ir::TensorId tensor, std::string_view index, std::string_view value);

  // Notes that values of this type occur.
  void use(ir::DataType type) { types_.insert(type); }

  // A skeleton's text, for a hole of another.
  std::string expand(std::string_view skeleton, const Holes& holes) { return skeletons_.expand(skeleton, holes); }
  // The last call.
  Shader finish(std::string_view skeleton, const Holes& holes);

 private:
  std::string address(ir::TensorId tensor);
  std::string shared_word(ir::TensorId tensor, std::string_view index);
  std::string math_library();
  std::string parameter_block();

  Target target_;
  IndexWidth width_;
  Skeletons skeletons_;
  std::map<std::string_view, MacroType> macros_;
  std::string defines_;
  Shader shader_;
  bool matrices_ = false;
  bool bfloat16_ = false;
  bool int8_dot_product_ = false;
  RangeCheck output_check_;
  std::set<ir::DataType> types_;
  std::set<ir::DataType> powers_;
  std::set<std::string> pointer_types_;
};

}  // namespace pumice::kernels
