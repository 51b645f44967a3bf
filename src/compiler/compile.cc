#include "compiler/compile.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "base/dump.h"
#include "base/overloaded.h"
#include "compiler/weights.h"
#include "hardware/restrictions.h"
#include "ir/print.h"
#include "passes/passes.h"

namespace pumice::compiler {
namespace {

using program::Binding;
using ResultOfTensor = std::unordered_map<ir::TensorId, size_t>;

void dump_guards(const program::Program& program) {
  std::string text;
  for (const ir::Expr& guard : program.guards) text += fmt::format("guard {}\n", to_string(guard));
  dump("guards.txt", fmt::format("{}{}\n", text, fmt::join(program.pins, "\n")));
}

program::Result describe(const ops::Result& result, const ir::Graph& graph) {
  using program::Result;
  return std::visit(
      Overloaded{[&](ir::TensorId id) { return Result{graph.tensors[id].type}; },
                 [](const ops::HostTensor& host) { return Result{host.type}; },
                 [&](ops::PassedInput input) { return Result{graph.tensors[input.index].type, input.index}; }},
      result);
}

void add_bindings(CompiledStage& stage, const ResultOfTensor& results) {
  const ir::Graph& graph = stage.graph;
  for (const ir::Node& node : graph.nodes) {
    for (const ir::TensorId used : ir::join(node.inputs(), {node.output})) {
      const ir::TensorId id = graph.home_of(used);
      const ir::Role role = graph.tensors[id].role;
      if (stage.places[id] >= 0 || (role != ir::Role::kInput && role != ir::Role::kOutput)) continue;
      stage.places[id] = static_cast<int>(stage.program.bindings.size());
      stage.program.bindings.push_back(role == ir::Role::kInput
                                           ? Binding{Binding::Kind::kInput, static_cast<size_t>(id)}
                                           : Binding{Binding::Kind::kResult, results.at(id)});
    }
  }
}

std::vector<program::Cache> find_caches(const ir::Graph& graph, const ResultOfTensor& results) {
  const std::vector<std::vector<int>> consumers = graph.consumers();
  std::vector<program::Cache> caches;
  for (program::NodeId id = 0; id < graph.nodes.size(); ++id) {
    const ir::TensorId output = graph.nodes[id].output;
    const ir::TensorId past = graph.tensors[output].continues;
    if (past < 0 || graph.tensors[past].role != ir::Role::kInput) continue;
    const auto result = results.find(graph.home_of(output));
    if (result != results.end() && consumers[past] == std::vector{static_cast<int>(id)})
      caches.push_back({static_cast<size_t>(past), result->second, id});
  }
  return caches;
}

bool checks_ranges(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    return !node.narrowings.empty() || !graph.tensors[node.output].narrowings.empty();
  });
}

}  // namespace

Target::Target(DeviceProfile device, Options settings, int64_t guard_bytes_between_tensors)
    : profile(std::move(device)), options(std::move(settings)), guard_bytes(guard_bytes_between_tensors) {
  // Without fp16 arithmetic, every sum is in fp32.
  if (!options.matrix_units) profile = restricted(profile, "no_matrix,no_int8_dot_product,no_float16_arithmetic");
}

CompiledStage compile(const ops::Stage& stage, const program::RunFacts& facts, const Target& target,
                      const Widener& widener) {
  // The reader goes by reference, since a copy of it would download the inputs again.
  ops::Lowered lowered = ops::lower(stage, facts.shapes, std::cref(facts.read_input));
  Options options = target.options;
  widener.prepare(lowered.graph, options);
  passes::optimize(lowered.graph, lowered.symbols, target.profile, options, widener.widenings());

  CompiledStage compiled{.next_stage = std::move(lowered.next_stage),
                         .graph = std::move(lowered.graph),
                         .results = std::move(lowered.interface.results)};
  const ir::Graph& graph = compiled.graph;
  program::Program& program = compiled.program;
  for (size_t i = 0; i < facts.shapes.size(); ++i)
    program.inputs.push_back({graph.tensors[i].type, facts.shapes[i].size()});
  for (const size_t input : lowered.interface.host_inputs) program.host_inputs.push_back({input, facts.shapes[input]});
  program.guards = lowered.symbols.guards();
  program.pins = lowered.symbols.pins();
  if (dumping()) dump_guards(program);

  ResultOfTensor result_of_tensor;
  for (const ops::Result& result : compiled.results) {
    if (const auto* id = std::get_if<ir::TensorId>(&result)) result_of_tensor[*id] = program.results.size();
    program.results.push_back(describe(result, graph));
  }
  compiled.places.assign(graph.tensors.size(), -1);
  add_bindings(compiled, result_of_tensor);
  add_weights(compiled);
  program.caches = find_caches(graph, result_of_tensor);
  program.checks_ranges = checks_ranges(graph);
  return compiled;
}

}  // namespace pumice::compiler
