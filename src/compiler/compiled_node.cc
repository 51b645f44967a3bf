#include "compiler/compiled_node.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ir/loops.h"

namespace pumice::compiler {
namespace {

MatrixWork matrix_work_of(const ir::Node& node) {
  using enum ir::DataType;
  const auto of_gemm = [&](const ir::Contract& gemm) {
    const auto [batch, m, n, k] = ir::GemmLoops::typical_extents(node);
    // Each iteration along K takes one word, which holds four int8s.
    if (gemm.has_int8_words()) return MatrixWork{name_of(kInt8), {8, batch, m, n, k}};
    return MatrixWork{name_of(gemm.half_operands ? kFloat16 : gemm.sum_type()), {2, batch, m, n, k}};
  };
  const auto of_attention = [&](const ir::Attention& attention) {
    // Each pair of a query and a key takes a multiply-add for each channel of the key, and for each of the value.
    const ir::AttentionLoops sizes = ir::AttentionLoops::of(node).extents();
    return MatrixWork{name_of(attention.half_operands ? kFloat16 : kFloat32),
                      {2, sizes.batch, sizes.query, sizes.key, sizes.key_channel + sizes.value_channel}};
  };
  return node.visit(
      of_gemm, of_attention, [](const ir::Map&) { return MatrixWork(); },
      [](const ir::Reduce&) { return MatrixWork(); }, [](const ir::Scan&) { return MatrixWork(); },
      [](const ir::Sort&) { return MatrixWork(); }, [](const ir::Transform&) { return MatrixWork(); });
}

Digest identity_of(const kernels::Target& target, std::span<const ir::TensorId> tensors) {
  Digest hash = Digest::of_all(target.node.primitive.index(), target.profile.matrix.has_value());
  for (const ir::Expr& expr : target.node.expressions()) hash = Digest::of_all(hash, expr.hash());
  for (const ir::TensorId id : tensors) hash = Digest::of_all(hash, id, target.graph.tensors[id].storage);
  return hash;
}

std::vector<ir::TensorId> intermediate_homes(const ir::Graph& graph, std::span<const ir::TensorId> tensors) {
  std::vector<ir::TensorId> homes;
  for (const ir::TensorId id : tensors) {
    if (const ir::TensorId home = graph.home_of(id); graph.tensors[home].role == ir::Role::kIntermediate)
      homes.push_back(home);
  }
  return homes;
}

double product_of(const ir::Shape& factors, ir::Evaluator& sizes) {
  double product = 1;
  for (const ir::Dim& factor : factors) product *= static_cast<double>(sizes(factor));
  return product;
}

}  // namespace

CompiledNode::CompiledNode(const kernels::Target& target, program::NodeId id, int level)
    : id_(id),
      node_(target.node),
      tensors_(ir::join(node_.inputs(), {node_.output})),
      in_arena_(intermediate_homes(target.graph, tensors_)),
      loops_(ir::extents_of(ir::join(node_.kept, node_.reduced))),
      matrix_work_(matrix_work_of(node_)),
      identity_(identity_of(target, tensors_)),
      kernel_(make_kernel(target)),
      level_(level) {}

double CompiledNode::points(ir::Evaluator& sizes) const { return product_of(loops_, sizes); }

double CompiledNode::flops(ir::Evaluator& sizes) const {
  return matrix_work_.flops.empty() ? 0 : product_of(matrix_work_.flops, sizes);
}

double CompiledNode::work(ir::Evaluator& sizes) const {
  constexpr double kFlopsForEachLoad = 32;  // About what a GPU can compute while memory delivers an element.
  if (const double in_products = flops(sizes); in_products > 0) return in_products;
  // The results of a tile share its loads, so a point of its loops costs about one multiply-add.
  return (node_.as<ir::Transform>() ? 2 : kFlopsForEachLoad) * points(sizes);
}

std::string CompiledNode::tuning_key(ir::Evaluator& sizes) const {
  Digest hash = identity_;
  for (const ir::Dim& extent : loops_) hash = Digest::of_all(hash, sizes(extent));
  return hash.hex();
}

CompiledNode::Written CompiledNode::write(const ShaderKey& key, program::ShaderId id) const {
  kernels::Shader shader = kernel_->write(key.variant, key.width);
  const size_t range_checks = shader.range_checks.size();
  const std::string label =
      fmt::format("{} [{} {}]", fmt::join(node_.origins, ", "), name_of(node_.primitive), kernel_->label(key.variant));
  return {{id, std::move(shader.source), label, shader.subgroup_size, key.is_divisible, std::move(shader.range_checks)},
          {id, key, std::move(shader.parameters), shader.spills_parameters, shader.uses_matrix_units, range_checks}};
}

const ShaderInterface& CompiledNode::add(ShaderInterface shader) const {
  const std::scoped_lock lock(mutex_);
  return shaders_.emplace_back(std::move(shader));
}

const ShaderInterface* CompiledNode::find(const ShaderKey& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(shaders_, key, &ShaderInterface::key);
  return found == shaders_.end() ? nullptr : &*found;
}

const ShaderInterface& CompiledNode::at(program::ShaderId id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(shaders_, id, &ShaderInterface::id);
  ensure(found != shaders_.end(), "a plan's shaders are those of its nodes");
  return *found;
}

}  // namespace pumice::compiler
