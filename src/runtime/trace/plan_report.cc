#include "runtime/trace/plan_report.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace pumice::runtime {

Work work_of(const ir::Graph& graph, const CompiledNode& launch, ir::Evaluator& sizes) {
  const ir::Node& node = launch.node();
  // A gather, a slice or a scatter touches only part of a tensor.
  std::map<ir::TensorId, int> accesses{{node.output, 1}};  // At each point.
  for (const ir::Expr& load : node.loads()) ++accesses[load.id()];
  double bytes = 0;
  for (const auto [id, count] : accesses) {
    const ir::Tensor& tensor = graph.tensors[id];
    bytes +=
        std::min(static_cast<double>(tensor.bytes(sizes)), launch.points(sizes) * count * bit_size(tensor.storage) / 8);
  }
  return {sizes(ir::extents_of(node.kept)), sizes(ir::extents_of(node.reduced)), std::llround(launch.flops(sizes)),
          std::llround(bytes)};
}

PlanReport report_of(const Plan& plan, const ir::Graph& graph, ir::Evaluator& sizes) {
  PlanReport report{.kept_wide = graph.kept_wide, .arena_bytes = plan.arena_bytes};
  std::unordered_set<Digest> weights;               // By identity.
  std::unordered_map<ir::TensorId, size_t> places;  // Among the intermediates.
  for (const Plan::Step& step : plan.steps) {
    const CompiledNode& launch = *step.launch;
    for (size_t i = 0; i < step.parameters.size(); ++i) {
      const kernels::Parameter& parameter = step.shader->parameters[i];
      if (parameter.kind != kernels::Parameter::Kind::kAddress) continue;
      const ir::Tensor& tensor = graph.tensors[parameter.tensor];
      if (tensor.is_known()) {
        if (weights.insert(tensor.identity).second) report.weight_bytes += tensor.bytes(sizes);
        continue;
      }
      const auto [place, is_new] = places.try_emplace(parameter.tensor, report.intermediates.size());
      if (is_new) {
        report.intermediates.push_back({.producer = report.dispatches.size(),
                                        .shape = sizes(tensor.shape),
                                        .storage = tensor.storage,
                                        .offset = static_cast<int64_t>(step.parameters[i].offset),
                                        .bytes = tensor.bytes(sizes),
                                        .first_level = step.level});
      }
      report.intermediates[place->second].last_level = step.level;
    }
    report.dispatches.push_back({.nodes = launch.node().origins,
                                 .primitive = std::string(launch.primitive()),
                                 .variant = step.shader->name,
                                 .operands = launch.operand_type(),
                                 .uses_matrix_units = step.shader->uses_matrix_units,
                                 .level = step.level,
                                 .groups = step.groups,
                                 .work = work_of(graph, launch, sizes)});
  }
  return report;
}

}  // namespace pumice::runtime
