// One node of a program, with its kernel and the shaders that have been written for it so far.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/kernel.h"
#include "program/program.h"
#include "program/shader_module.h"

namespace pumice::compiler {

// All that a node's shader depends on.
struct ShaderKey {
  kernels::Variant variant;
  kernels::IndexWidth width{};
  bool is_divisible = false;  // As in ShaderModule.

  bool operator==(const ShaderKey&) const = default;
};

// What plans need to know of a shader. Its source has gone to the runtime.
struct ShaderInterface {
  program::ShaderId id = 0;
  ShaderKey key;
  std::vector<kernels::Parameter> parameters;
  bool spills_parameters = false;
  bool uses_matrix_units = false;
  size_t range_checks = 0;
  int64_t register_spills = 0;  // As the ShaderSink reported them.
};

// What a node multiplies. Both are empty unless it is a matrix product.
struct MatrixWork {
  std::string_view operand_type;
  ir::Shape flops;  // As factors, since their product may not fit an integer.
};

// Thread-safe.
class CompiledNode {
 public:
  CompiledNode(const kernels::Target& target, program::NodeId id, int level);

  program::NodeId id() const { return id_; }
  const ir::Node& node() const { return node_; }
  std::span<const ir::TensorId> tensors() const { return tensors_; }    // Its inputs, and then its output.
  std::span<const ir::TensorId> in_arena() const { return in_arena_; }  // As in Task.
  const kernels::Kernel& kernel() const { return *kernel_; }
  int level() const { return level_; }  // The earliest at which it can run.

  std::string_view operand_type() const { return matrix_work_.operand_type; }

  bool has_fixed_loops() const { return ir::is_static(loops_); }
  // How often the body of its innermost loop runs.
  double points(ir::Evaluator& sizes) const;
  // Counts only those of matrix products.
  double flops(ir::Evaluator& sizes) const;
  // A rough measure of its time, as the floating-point operations of a matrix product that would take as long.
  double work(ir::Evaluator& sizes) const;

  // Stands for this node at these sizes, in any session that compiles the same model with the same options.
  std::string tuning_key(ir::Evaluator& sizes) const;

  struct Written {
    program::ShaderModule module;
    ShaderInterface interface;
  };
  Written write(const ShaderKey& key, program::ShaderId id) const;

  // The node keeps what is added, at the same address, for as long as it lives.
  const ShaderInterface& add(ShaderInterface shader) const;
  const ShaderInterface* find(const ShaderKey& key) const;  // Null if it has not been added.
  const ShaderInterface& at(program::ShaderId id) const;

 private:
  program::NodeId id_;
  const ir::Node& node_;
  std::vector<ir::TensorId> tensors_;
  std::vector<ir::TensorId> in_arena_;
  ir::Shape loops_;  // The kept extents, then the reduced ones.
  MatrixWork matrix_work_;
  Digest identity_;  // Of its expressions and types.
  std::unique_ptr<kernels::Kernel> kernel_;
  int level_;
  mutable std::mutex mutex_;
  mutable std::list<ShaderInterface> shaders_;  // There are only a few.
};

}  // namespace pumice::compiler
