#include "runtime/plan_report.h"

#include <unordered_map>
#include <unordered_set>

namespace pumice::runtime {

Work work_of(const ir::Graph& graph, const Launch& launch, ir::Evaluator& sizes) {
  const ir::Node& node = launch.node();
  Work work{sizes(ir::extents_of(node.kept)), sizes(ir::extents_of(node.reduced))};
  const auto& [kept, reduced, flops, bytes] = work;
  if (node.as<ir::Contract>()) work.flops = 2 * kept[0] * kept[1] * kept[2] * reduced[0];
  if (node.as<ir::Attention>()) work.flops = 2 * kept[0] * kept[1] * reduced[0] * (reduced[1] + kept[2]);
  work.bytes = graph.tensors[node.output].bytes(sizes);
  for (const ir::TensorId input : launch.inputs()) work.bytes += graph.tensors[input].bytes(sizes);
  return work;
}

PlanReport report_of(const Plan& plan, const ir::Graph& graph, ir::Evaluator& sizes) {
  PlanReport report{.arena_bytes = plan.arena_bytes};
  std::unordered_set<uint64_t> weights;             // By identity.
  std::unordered_map<ir::TensorId, size_t> places;  // Among the intermediates.
  for (const Plan::Step& step : plan.steps) {
    const Launch& launch = *step.shader->launch;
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
                                 .primitive = launch.primitive(),
                                 .variant = step.shader->name,
                                 .level = step.level,
                                 .groups = step.groups,
                                 .work = work_of(graph, launch, sizes)});
  }
  return report;
}

}  // namespace pumice::runtime
