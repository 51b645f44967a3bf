#include "engine/plan.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "base/error.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "compiler/schedule.h"
#include "kernels/index_width.h"
#include "vulkan/guard_bytes.h"

namespace pumice::runtime {
namespace {

using kernels::Parameter;

constexpr int64_t kWordBytes = sizeof(uint64_t);
constexpr int64_t kMaxDispatches = int64_t{1} << 22;

// One for each launch. Nearly always every tensor is small, and no launch needs a closer look.
std::vector<kernels::IndexWidth> index_widths(const Planner& planner, std::span<const CompiledNode* const> launches,
                                              ir::Evaluator& sizes) {
  const ir::Graph& graph = planner.graph;
  const bool is_folding = std::ranges::all_of(
      launches, [&](const CompiledNode* launch) { return graph.tensors[launch->node().output].is_known(); });
  const auto for_each_tensor = [&](const auto& visit) {
    for (const ir::TensorId id : planner.of_each_size) {
      if (!is_folding || is_static(graph.tensors[id].shape)) visit(graph.tensors[id]);
    }
  };
  std::vector widths(launches.size(), kernels::IndexWidth::k32);
  bool all_are_small = true;
  for_each_tensor([&](const ir::Tensor& tensor) { all_are_small &= kernels::has_narrow_indices(tensor, sizes); });
  if (all_are_small) return widths;

  int64_t longest_axis = 0;
  for_each_tensor([&](const ir::Tensor& tensor) {
    for (const ir::Dim& size : tensor.shape) longest_axis = std::max(longest_axis, sizes(size));
  });
  std::ranges::transform(launches, widths.begin(), [&](const CompiledNode* launch) {
    return kernels::index_width(graph, launch->node(), sizes, longest_axis);
  });
  return widths;
}

// The variants for nearby sizes that have no shader yet, other than the `chosen` one.
std::vector<kernels::Variant> missing_neighbours(const CompiledNode& launch, const kernels::Variant& chosen,
                                                 kernels::IndexWidth width, ir::Evaluator& sizes) {
  std::set seen{chosen};
  std::vector<kernels::Variant> neighbours = launch.kernel().neighbours(sizes);
  std::erase_if(neighbours, [&](const kernels::Variant& variant) {
    return !seen.insert(variant).second || launch.find(variant, {width});
  });
  return neighbours;
}

uint64_t bits_of(const ir::Scalar& value) {
  return value.type == ir::DataType::kFloat32 ? std::bit_cast<uint32_t>(static_cast<float>(value.real)) : value.bits();
}

// Lays out the arena: the address table and the range flags, then tensors and scratch memory, then spilled parameters.
class Placement {
 public:
  Placement(const ir::Graph& graph, std::span<const passes::Task> tasks, size_t range_checks, ir::Evaluator& sizes)
      : slots_(graph.tensors.size(), -1) {
    std::vector<passes::Lifetime> lifetimes;
    lifetimes.reserve(2 * tasks.size());
    for (const passes::Task& task : tasks) lifetimes.push_back({task.scratch_bytes, task.level, task.level});
    std::vector<Levels> loops(graph.loops.size());
    for (const passes::Task& task : tasks) {
      if (task.node->loop < 0) continue;
      Levels& levels = loops[task.node->loop];
      levels = {std::min(levels.first, task.level), task.level};
    }
    for (const passes::Task& task : tasks) {
      for (const ir::TensorId used : task.tensors) {
        const ir::TensorId id = graph.home_of(used);
        const ir::Tensor& tensor = graph.tensors[id];
        if (tensor.is_known()) continue;
        if (tensor.role != ir::Role::kIntermediate) {
          if (slots_[id] < 0) slots_[id] = static_cast<int>(table.size());
          if (slots_[id] == std::ssize(table)) table.push_back(id);
          continue;
        }
        if (slots_[id] < 0) {
          slots_[id] = static_cast<int>(lifetimes.size());
          lifetimes.push_back({tensor.bytes(sizes), task.level});
        }
        // What was made before a loop must last through its every step.
        passes::Lifetime& lifetime = lifetimes[slots_[id]];
        const int loop = task.node->loop;
        lifetime.last_level = loop >= 0 && lifetime.first_level < loops[loop].first ? loops[loop].last : task.level;
      }
    }
    start_ = round_up(range_flags(range_checks), passes::kMemoryAlignment);
    memory_ = passes::plan_memory(lifetimes);
    unguarded_bytes_ = memory_.bytes;
    if (vulkan::guard_bytes() > 0) memory_ = place_between_guards(lifetimes);
  }

  int64_t table_slot(ir::TensorId id) const { return slots_[id] * kWordBytes; }
  int64_t range_flags(size_t check) const {
    return static_cast<int64_t>(table.size() * kWordBytes + check * sizeof(kernels::RangeFlags));
  }
  int64_t tensor(ir::TensorId id) const { return start_ + memory_.offsets[slots_[id]]; }
  int64_t scratch(size_t task) const { return start_ + memory_.offsets[task]; }
  int64_t end() const { return start_ + memory_.bytes; }
  int64_t unguarded_bytes() const { return unguarded_bytes_; }  // Guard bytes must not change the schedule.

  std::vector<ir::TensorId> table;
  std::vector<Range> guards;

 private:
  struct Levels {
    int first = INT32_MAX;
    int last = 0;
  };

  passes::MemoryPlan place_between_guards(std::span<const passes::Lifetime> lifetimes) {
    passes::MemoryPlan memory;
    for (const passes::Lifetime& lifetime : lifetimes) {
      const int64_t end = memory.offsets.emplace_back(memory.bytes) + round_up(lifetime.bytes, kTensorAlignment);
      memory.bytes = round_up(end + vulkan::guard_bytes(), passes::kMemoryAlignment);
      guards.push_back({start_ + end, start_ + memory.bytes});
    }
    return memory;
  }

  std::vector<int> slots_;  // A tensor's place in the table, or among the lifetimes.
  passes::MemoryPlan memory_;
  int64_t start_ = 0;
  int64_t unguarded_bytes_ = 0;
};

}  // namespace

std::vector<ir::TensorId> tensors_of_each_size(const ir::Graph& graph) {
  std::unordered_set<Digest> seen;
  std::vector<ir::TensorId> ids = ir::iota(graph.tensors.size());
  std::erase_if(ids, [&](ir::TensorId id) {
    Digest hash = Digest::of_all(graph.tensors[id].storage);
    for (const ir::Dim& size : graph.tensors[id].shape) hash = Digest::of_all(hash, size.hash());
    return !seen.insert(hash).second;
  });
  return ids;
}

std::vector<kernels::Dispatch> choose_dispatches(std::span<const CompiledNode* const> launches, ir::Evaluator& sizes) {
  std::vector<kernels::Dispatch> dispatches;
  dispatches.reserve(launches.size());
  for (const CompiledNode* launch : launches) dispatches.push_back(launch->kernel().plan(sizes));
  return dispatches;
}

std::vector<std::shared_ptr<const ShaderVariant>> Planner::compile(std::span<const CompiledNode* const> launches,
                                                                   std::span<const kernels::Dispatch> dispatches,
                                                                   ir::Evaluator& sizes) const {
  if (launches.empty()) return {};
  const std::vector<kernels::IndexWidth> widths = index_widths(*this, launches, sizes);
  std::vector<std::shared_ptr<const ShaderVariant>> shaders(launches.size());
  const auto most_work = static_cast<double>(gpu.device().profile().max_submission_work);
  const auto flags_of = [&](size_t i) { return VariantFlags{widths[i], launches[i]->work(sizes) > most_work}; };
  std::vector<std::function<void()>> jobs;
  for (size_t i = 0; i < launches.size(); ++i) {
    if (dispatches[i].groups == 0) continue;
    const VariantFlags flags = flags_of(i);
    shaders[i] = launches[i]->find(dispatches[i].variant, flags);
    if (!shaders[i])
      jobs.emplace_back(
          [&, i, flags] { shaders[i] = launches[i]->compile(dispatches[i].variant, flags, gpu, options); });
  }
  // The run stalls in any case, so the other cores compile what nearby sizes will need.
  const bool stalls = !jobs.empty();
  for (size_t i = 0; looks_ahead && stalls && i < launches.size(); ++i) {
    if (dispatches[i].groups == 0 || flags_of(i).is_divisible) continue;
    for (const kernels::Variant& neighbour : missing_neighbours(*launches[i], dispatches[i].variant, widths[i], sizes))
      jobs.emplace_back([&, i, neighbour] { launches[i]->compile(neighbour, {widths[i]}, gpu, options); });
  }
  parallel_for(jobs.size(), [&](size_t n) { jobs[n](); });
  return shaders;
}

Plan Planner::plan(std::span<const CompiledNode* const> launches, ir::Evaluator& sizes) const {
  return plan(launches, choose_dispatches(launches, sizes), sizes);
}

Plan Planner::plan(std::span<const CompiledNode* const> launches, std::span<const kernels::Dispatch> dispatches,
                   ir::Evaluator& sizes) const {
  const std::vector<std::shared_ptr<const ShaderVariant>> shaders = compile(launches, dispatches, sizes);
  std::vector<passes::Task> tasks;
  std::vector<const ir::Narrowings*> range_checks;
  std::vector<size_t> first_checks;  // For each launch. All the steps of a loop share them.
  tasks.reserve(launches.size());
  for (const CompiledNode* launch : launches) {
    const size_t i = tasks.size();
    tasks.push_back({i, &launch->node(), launch->tensors(), dispatches[i].scratch_bytes, launch->level()});
    first_checks.push_back(range_checks.size());
    if (!shaders[i]) continue;
    for (const ir::Narrowings& check : shaders[i]->range_checks) range_checks.push_back(&check);
  }
  Placement placement(graph, tasks, range_checks.size(), sizes);
  if (passes::limit_memory(graph, tasks, sizes, placement.unguarded_bytes()))
    placement = Placement(graph, tasks, range_checks.size(), sizes);

  Plan plan{.table = placement.table,
            .range_checks = std::move(range_checks),
            .arena_bytes = placement.end(),
            .guards = placement.guards};
  plan.steps.reserve(launches.size());
  int level = -1;
  int64_t counters_in_level = 0;
  const auto add_step = [&](size_t task, bool starts_level) {
    const size_t i = tasks[task].number;
    if (starts_level) {
      ++level;
      counters_in_level = 0;
    }
    if (!shaders[i]) return;
    const auto resolve = [&](const Parameter& parameter) -> Plan::Word {
      const auto in_arena = [](int64_t offset) {
        return Plan::Word{static_cast<uint64_t>(offset), Plan::Base::kArena};
      };
      switch (parameter.kind) {
        case Parameter::Kind::kAddress:
          if (graph.tensors[parameter.tensor].is_known()) return {known_addresses.at(parameter.tensor)};
          return in_arena(placement.tensor(parameter.tensor));
        case Parameter::Kind::kAddressSlot: return in_arena(placement.table_slot(parameter.tensor));
        case Parameter::Kind::kScratch: return in_arena(placement.scratch(task));
        case Parameter::Kind::kCounters: return {counters_in_level * sizeof(uint32_t), Plan::Base::kCounters};
        case Parameter::Kind::kFaultRecord: return {0, Plan::Base::kFaultRecord};
        case Parameter::Kind::kRangeFlags: return in_arena(placement.range_flags(first_checks[i]));
        case Parameter::Kind::kSite: plan.sites.push_back(parameter.site); return {plan.sites.size()};
        case Parameter::Kind::kReciprocal: return {kernels::reciprocal_of(sizes(parameter.value).integer)};
        default: return {bits_of(sizes(parameter.value))};
      }
    };
    Plan::Step step{.shader = shaders[i],
                    .groups = dispatches[i].groups,
                    .work = launches[i]->work(sizes),
                    .launch = launches[i],
                    .level = level};
    step.parameters.reserve(step.shader->parameters.size());
    std::ranges::transform(step.shader->parameters, std::back_inserter(step.parameters), resolve);
    if (step.shader->spills_parameters) {
      step.spill_offset = plan.arena_bytes;
      plan.arena_bytes += round_up(std::ssize(step.parameters) * kWordBytes, passes::kMemoryAlignment);
    }
    counters_in_level += dispatches[i].counters;
    plan.counters = std::max(plan.counters, counters_in_level);
    plan.steps.push_back(std::move(step));
  };

  // A loop is unrolled into the plan: its steps differ only in their parameters.
  for (size_t first = 0, end = 0; first < tasks.size(); first = end) {
    const int loop = tasks[first].node->loop;
    while (end < tasks.size() && tasks[end].node->loop == loop) ++end;
    const int64_t steps = loop < 0 ? 1 : sizes(graph.loops[loop].iterations);
    if (steps > (kMaxDispatches - std::ssize(plan.steps)) / static_cast<int64_t>(end - first)) {
      reject("{}: {} steps would take a run above the limit of {} dispatches", tasks[first].node->origins.front(),
             steps, kMaxDispatches);
    }
    for (int64_t step = 0; step < steps; ++step) {
      sizes.go_to_iteration(step);
      for (size_t i = first; i < end; ++i) add_step(i, i == first || tasks[i].level != tasks[i - 1].level);
    }
  }
  return plan;
}

}  // namespace pumice::runtime
