#include "compiler/describe.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/overloaded.h"
#include "ir/print.h"

namespace pumice::compiler {
namespace {

using program::Report;

std::string_view family_of(const kernels::Variant& variant) {
  using namespace kernels;
  return std::visit(
      Overloaded{[](const MapVariant&) { return "map"; }, [](const ReduceVariant&) { return "reduce"; },
                 [](const StencilVariant&) { return "reduce"; }, [](const GemmVariant&) { return "gemm"; },
                 [](const GemvVariant&) { return "gemm"; }, [](const MmaGemvVariant&) { return "gemm"; },
                 [](const AttentionVariant&) { return "attention"; }, [](const ScanVariant&) { return "scan"; },
                 [](const SortVariant&) { return "sort"; }, [](const TransformVariant&) { return "transform"; }},
      variant);
}

class Reporter {
 public:
  Reporter(const Planner& planner, program::Symbols symbols, Report::Detail detail)
      : planner_(planner), graph_(planner.stage().graph), symbols_(symbols), sizes_(symbols), report_{detail} {}

  Report report(const program::Plan& plan) && {
    add_interface(planner_.stage().program);
    report_.kept_wide = graph_.kept_wide;
    report_.arena_bytes = plan.arena_bytes;

    std::unordered_map<program::NodeId, Report::Dispatch> of_node;  // The iterations of a loop are alike.
    for (const program::Dispatch& dispatch : plan.dispatches) {
      const CompiledNode& node = planner_.node(dispatch.node);
      const ShaderInterface& shader = node.at(dispatch.shader);
      add_tensors(shader, plan.parameters(dispatch), dispatch.level);
      const auto [known, is_new] = of_node.try_emplace(dispatch.node);
      if (is_new) known->second = describe(node, shader.key);
      Report::Dispatch& added = report_.dispatches.emplace_back(known->second);
      added.uses_matrix_units = shader.uses_matrix_units;
      added.register_spills = shader.register_spills;
      added.level = dispatch.level;
    }
    if (report_.detail.sources) {
      for (const Choice& choice : planner_.choose_for_weights()) {
        if (choice.dispatch.groups > 0) report_.weight_dispatches.push_back(describe(*choice.node, choice.key));
      }
    }
    return std::move(report_);
  }

 private:
  void add_interface(const program::Program& program) {
    auto axis = symbols_.begin();
    for (const program::Input& input : program.inputs) {
      const auto first = std::exchange(axis, axis + static_cast<ptrdiff_t>(input.rank));
      report_.input_shapes.emplace_back(first, axis);
    }
    for (const ir::Expr& guard : program.guards) report_.guards.push_back(to_string(guard));
    report_.pins = program.pins;
  }

  // Notes the weights and the intermediate tensors that the next dispatch uses.
  void add_tensors(const ShaderInterface& shader, std::span<const program::Word> words, int level) {
    for (size_t i = 0; i < words.size(); ++i) {
      const kernels::Parameter& parameter = shader.parameters[i];
      if (parameter.kind != kernels::Parameter::Kind::kAddress) continue;
      const ir::Tensor& tensor = graph_.tensors[parameter.tensor];
      if (tensor.is_known()) {
        if (weights_.insert(tensor.identity).second) report_.weight_bytes += tensor.bytes(sizes_);
        continue;
      }
      const auto [place, is_new] = intermediates_.try_emplace(parameter.tensor, report_.intermediates.size());
      if (is_new) {
        report_.intermediates.push_back({.producer = report_.dispatches.size(),
                                         .shape = sizes_(tensor.shape),
                                         .storage = tensor.storage,
                                         .offset = static_cast<int64_t>(words[i].value),
                                         .bytes = tensor.bytes(sizes_),
                                         .first_level = level});
      }
      report_.intermediates[place->second].last_level = level;
    }
  }

  // A gather, a slice or a scatter touches only part of a tensor, so no tensor counts for more than its accesses.
  double bytes_moved(const CompiledNode& node) {
    std::map<ir::TensorId, int> accesses{{node.node().output, 1}};  // At each point of the loops.
    for (const ir::Expr& load : node.node().loads()) ++accesses[load.id()];
    double bytes = 0;
    for (const auto [id, count] : accesses) {
      const ir::Tensor& tensor = graph_.tensors[id];
      const double accessed = node.points(sizes_) * count * bit_size(tensor.storage) / 8;
      bytes += std::min(static_cast<double>(tensor.bytes(sizes_)), accessed);
    }
    return bytes;
  }

  Report::Dispatch describe(const CompiledNode& compiled, const ShaderKey& key) {
    const ir::Node& node = compiled.node();
    Report::Dispatch dispatch{.node = compiled.id(),
                              .origins = node.origins,
                              .primitive = name_of(node.primitive),
                              .operands = compiled.operand_type(),
                              .level = compiled.level(),
                              .kept = sizes_(ir::extents_of(node.kept)),
                              .reduced = sizes_(ir::extents_of(node.reduced)),
                              .flops = std::llround(compiled.flops(sizes_)),
                              .bytes = std::llround(bytes_moved(compiled)),
                              .tuning_key = compiled.tuning_key(sizes_),
                              .chosen = describe(compiled.kernel(), key.variant, key.width)};
    if (report_.detail.variants == 0) return dispatch;
    for (const kernels::Variant& variant : compiled.kernel().variants(sizes_)) {
      if (dispatch.variants.size() == report_.detail.variants) break;
      dispatch.variants.push_back(describe(compiled.kernel(), variant, key.width));
    }
    return dispatch;
  }

  Report::Variant describe(const kernels::Kernel& kernel, const kernels::Variant& variant, kernels::IndexWidth width) {
    const kernels::Dispatch dispatch = kernel.dispatch(variant, sizes_);
    Report::Variant described{kernel.label(variant), family_of(variant), dispatch.groups, dispatch.scratch_bytes,
                              dispatch.counters};
    if (auto cost = report_.detail.variants > 0 ? kernel.cost(variant, sizes_) : std::nullopt)
      described.cost = {cost->model, cost->estimate, std::move(cost->counts)};
    if (report_.detail.sources) {
      kernels::Shader shader = kernel.write(variant, width);
      described.source = std::move(shader.source);
      described.subgroup_size = shader.subgroup_size;
    }
    return described;
  }

  const Planner& planner_;
  const ir::Graph& graph_;
  program::Symbols symbols_;
  ir::Evaluator sizes_;
  Report report_;
  std::unordered_set<Digest> weights_;                      // The identities of those that have been counted.
  std::unordered_map<ir::TensorId, size_t> intermediates_;  // Their places in the report.
};

}  // namespace

Report describe(const Planner& planner, const program::Plan& plan, program::Symbols symbols, Report::Detail detail) {
  return Reporter(planner, symbols, detail).report(plan);
}

}  // namespace pumice::compiler
