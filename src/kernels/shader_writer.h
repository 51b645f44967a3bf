// Assembles one shader: a skeleton from glsl/, its constants, the parameters that its code turned out to need.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "kernels/kernel.h"

namespace pumice::kernels {

// The text for each ${name} of a skeleton.
using Holes = std::map<std::string_view, std::string>;
std::string fill(std::string_view skeleton_file, const Holes& holes);

// The number of one of a shader's range checks, if values need one. See glsl/range_checks.glsl.
using RangeCheck = std::optional<int>;

class ShaderWriter {
 public:
  ShaderWriter(const Target& target, IndexWidth width) : target_(target), width_(width) {}

  const ir::Graph& graph() const { return target_.graph; }
  bool has_wide_indices() const { return width_ == IndexWidth::k64; }

  // Macros for the skeleton. A size is a literal if it is constant, and otherwise a parameter.
  void define(std::initializer_list<std::pair<std::string_view, int64_t>> numbers);
  void define(std::string_view name, std::string_view text);
  void define_size(std::string_view name, const ir::Dim& size) { define(name, index(size)); }
  void use_subgroups();
  void use_matrices();
  void use_quads();
  void use_thirds() { thirds_ = true; }  // The quads' operands are bfloat16.
  void use_scratch();                    // Adds glsl/scratch.glsl.
  void use_byte_dots() { byte_dots_ = target_.profile.byte_dots; }
  void use_power(ir::DataType type) { powers_.insert(type); }  // Adds glsl/power.glsl.

  // For what the node stores, and for an operand that it rounds to fp16.
  RangeCheck check_output();
  RangeCheck check_operand(const ir::Expr& operand);
  int add_range_check(const ir::Narrowings& narrowings);

  // Each returns the GLSL for a uniform value.
  std::string parameter(const Parameter& parameter);
  std::string index(const ir::Dim& uniform);
  std::string value(const ir::Expr& uniform);
  // The element or vector at `index + displacement`, in units of `lanes` elements. Eight halves are a uvec4.
  std::string element(ir::TensorId tensor, ir::DataType storage, int lanes, std::string_view index,
                      int64_t displacement);

  // A statement that sets the `bits` of the tensor's 32-bit word `index` to those of `value`, or keeps the larger word.
  std::string set_bits(ir::TensorId tensor, std::string_view index, std::string_view bits, std::string_view value);
  std::string keep_largest(ir::TensorId tensor, std::string_view index, std::string_view value);

  // Notes that values of this type occur.
  void use(ir::DataType type) { types_.insert(type); }

  Shader finish(std::string_view body) const;

 private:
  std::string address(ir::TensorId tensor);
  std::string shared_word(ir::TensorId tensor, std::string_view index);
  std::string math_library() const;
  std::string parameter_block() const;

  Target target_;
  IndexWidth width_;
  std::string defines_;
  Shader shader_;
  bool matrices_ = false;
  bool thirds_ = false;
  bool scratch_ = false;
  bool byte_dots_ = false;
  RangeCheck output_check_;
  std::set<ir::DataType> types_;
  std::set<ir::DataType> powers_;
  std::set<std::string> pointer_types_;
};

}  // namespace pumice::kernels
