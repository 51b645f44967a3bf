// One node of a program, with the shaders that have been compiled for it so far.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/options.h"
#include "kernels/kernel.h"
#include "runtime/gpu.h"

namespace pumice::runtime {

// What a shader depends on, beside its dispatch's variant.
struct VariantFlags {
  kernels::IndexWidth width{};
  bool is_divisible = false;  // Its grid takes more than one submission.

  bool operator==(const VariantFlags&) const = default;
};

struct ShaderVariant {
  std::string name;
  std::string label;  // With the names of the ONNX nodes.
  std::vector<kernels::Parameter> parameters;
  bool spills_parameters = false;
  bool is_divisible = false;
  bool uses_matrix_units = false;
  std::vector<ir::Narrowings> range_checks;
  std::shared_ptr<const vulkan::Pipeline> pipeline;
};

// Thread-safe.
class CompiledNode {
 public:
  CompiledNode(const kernels::Target& target, int level);

  const ir::Node& node() const { return node_; }
  std::span<const ir::TensorId> tensors() const { return tensors_; }  // Its inputs, and then its output.
  std::span<const ir::TensorId> inputs() const { return tensors().first(tensors_.size() - 1); }
  const kernels::Kernel& kernel() const { return *kernel_; }
  int level() const { return level_; }
  std::string_view primitive() const { return name_of(node_.primitive); }
  // The type that it multiplies. Empty unless it is a product.
  std::string_view operand_type() const;

  // How often its innermost loop turns.
  double points(ir::Evaluator& sizes) const;
  // Of matrix products only.
  double flops(ir::Evaluator& sizes) const;
  // A rough measure of its time, as the floating-point operations of a product that would take as long.
  double work(ir::Evaluator& sizes) const;

  // Null if `compile` has not been called for this variant.
  std::shared_ptr<const ShaderVariant> find(const kernels::Variant& variant, VariantFlags flags) const;
  std::shared_ptr<const ShaderVariant> compile(const kernels::Variant& variant, VariantFlags flags, Gpu& gpu,
                                               const Options& options) const;

 private:
  using Key = std::pair<kernels::Variant, VariantFlags>;

  const ir::Node& node_;
  std::vector<ir::TensorId> tensors_;
  ir::Shape loops_;  // The kept extents, then the reduced ones.
  std::unique_ptr<kernels::Kernel> kernel_;
  int level_;
  mutable std::mutex mutex_;
  mutable std::vector<std::pair<Key, std::shared_ptr<const ShaderVariant>>> variants_;  // A few, by their keys.
};

}  // namespace pumice::runtime
