// Writes the statements that evaluate expressions: the code in a skeleton's holes.
//
// It works on all components of a vector at once. The component is an ordinary variable of the index algebra, so what
// does not depend on it is computed once, and a load whose offset is `aligned + component` becomes one vector load.
// Everything else is still right, a component at a time.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "kernels/codegen/shader_writer.h"

namespace pumice::kernels {

// A GLSL name or literal for each component, or a single one that they share.
using Components = std::vector<std::string>;

// Whether the components at `offset` have narrow elements that all lie in one 32-bit word, which is then one load.
bool components_share_word(const ir::Tensor& tensor, const ir::Dim& offset, const ir::Dim& component);

class CodeWriter {
 public:
  // `components` is 1, 4 or 8.
  CodeWriter(ShaderWriter& shader, int components);

  // The skeleton's index `name`, which is below `extent`.
  ir::Dim argument(const std::string& name, const ir::Dim& extent);
  // The skeleton's index `name` counts vectors. Returns the index of each component's element.
  ir::Dim vector_argument(const std::string& name, const ir::Dim& vectors);
  const ir::Dim& component() const { return component_; }
  int components() const { return components_; }
  // `expr` is already in the array `name`, which has an element for each component, or else just one.
  void assume(const ir::Expr& expr, const std::string& name, int elements);

  Components evaluate(const ir::Expr& expr);
  // Sets each component of the array or vector `name`.
  void assign(const std::string& name, const ir::Expr& value);
  // Sets the uvec4 `name` to the bits of 8 halves, or 4 floats or integers.
  void assign_packed(const std::string& name, const ir::Expr& value, RangeCheck check = std::nullopt);
  // Evaluates nothing for a component where `condition` is false.
  void store(ir::TensorId tensor, const ir::Index& position, const ir::Expr& value,
             const ir::Expr& condition = ir::truth(true));

  // Stores a uint32, unless a larger one is there or another thread stores a larger one.
  void store_largest(ir::TensorId tensor, const ir::Index& position, const ir::Expr& value, const ir::Expr& condition);

  // The code since the last call. Later code may use what it declares.
  std::string finish();

 private:
  using Spell = std::function<std::string(const std::vector<std::string>&)>;

  Components index(const ir::Dim& dim);
  Components index(const ir::Atom& atom);
  Components quotient(const ir::Dim& dividend, const ir::Dim& divisor);
  Components compute(const ir::Expr& expr);
  Components is_below_zero(const ir::Dim& dim);
  Components choose(const ir::Expr& branch);
  Components shuffled(const ir::Expr& shuffle);
  Components load(const ir::Expr& load);
  // These move what is in memory: for a coded type, whole bytes of codes. `offset` counts elements of type `unit`.
  Components read(ir::TensorId tensor, ir::DataType unit, const ir::Dim& offset);
  void write(ir::TensorId tensor, const ir::Dim& offset, Components values);
  // False, having written nothing, unless the components make aligned pairs of halves.
  bool store_pairs(ir::TensorId tensor, const ir::Dim& offset, const ir::Expr& value, const ir::Expr& condition);
  void write_part_of_byte(ir::TensorId tensor, const ir::Dim& offset, const ir::Expr& code);
  void only_if(const ir::Expr& condition, const std::function<void()>& body);
  // In units of `width` elements, if all components at `offset` lie in whole, aligned vectors.
  std::optional<ir::Dim> vector_index(const ir::Dim& offset, int width);
  // For each component, the GLSL for the vector of `width` elements at `at`.
  Components elements(ir::TensorId tensor, ir::DataType unit, int width, const ir::Dim& at);
  int access_width(ir::TensorId tensor) const;
  // Floats on their way to fp16, once `check` has seen them.
  Components narrowed(const Components& values, RangeCheck check);
  // The two vec4 in a uvec4 of halves, and the other way round.
  std::vector<std::string> unpacked(const std::string& halves);
  std::string packed_halves(const Components& values) const;

  // Declares `spell(operands)` for each component, or once if they share all operands.
  Components declare(std::string_view type, const std::vector<Components>& operands, const Spell& spell);
  std::string declare(std::string_view type, std::string_view text);
  Components remembered(Digest key, const std::function<Components()>& make);
  // A new expression that stands for values which are already in GLSL variables.
  ir::Expr placeholder(ir::DataType type);
  std::string new_name();
  void line(std::string_view text);
  // The lines that `body` writes, with its declarations forgotten afterwards.
  std::string nested(const std::function<void()>& body);
  // Runs `body(condition)` once if the components share the condition. Otherwise once for each component, as the only
  // one.
  void for_each_distinct(const Components& conditions, const std::function<void(const std::string&)>& body);

  ShaderWriter& shader_;
  int components_;
  ir::Dim component_;
  std::optional<int> only_component_;
  int next_variable_ = ir::kMaxVariables - 1;  // Down from the top, clear of the node's own.
  int next_name_ = 0;
  std::vector<std::unordered_map<Digest, Components>> scopes_;
  std::string code_;
};

}  // namespace pumice::kernels
