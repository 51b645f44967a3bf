#include "compiler/assemble.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "compiler/arena_layout.h"
#include "program/shader_reports.h"

namespace pumice::compiler {
namespace {

using kernels::Parameter;
using program::Plan;
using program::Word;

constexpr int64_t kWordBytes = sizeof(uint64_t);
constexpr int64_t kMaxDispatches = int64_t{1} << 22;

uint64_t bits_of(const ir::Scalar& value) {
  return value.type == ir::DataType::kFloat32 ? std::bit_cast<uint32_t>(static_cast<float>(value.real)) : value.bits();
}

Word in_arena(int64_t offset) { return {static_cast<uint64_t>(offset), Word::Base::kArena}; }

class Assembler {
 public:
  Assembler(const CompiledStage& stage, std::span<const Choice> choices, ir::Evaluator& sizes,
            std::span<const int64_t> tensor_bytes, int64_t guard_bytes)
      : stage_(stage),
        choices_(choices),
        sizes_(sizes),
        tasks_(tasks_of(choices)),
        plan_{.range_flags_offset = std::ssize(stage.program.bindings) * kWordBytes},
        range_flags_(add_range_checks()),
        arena_(lay_out_arena(tensor_bytes, guard_bytes)) {}

  Plan assemble() && {
    plan_.arena_bytes = arena_.end();
    plan_.guard_bytes = arena_.gaps();
    plan_.dispatches.reserve(tasks_.size());
    size_t words = 0;
    for (const Choice& choice : choices_) words += choice.shader ? choice.shader->parameters.size() : 0;
    plan_.words.reserve(words);
    for (size_t first = 0, end = 0; first < tasks_.size(); first = end) {
      while (end < tasks_.size() && tasks_[end].node->loop == tasks_[first].node->loop) ++end;
      add_iterations(first, end);
    }
    return std::move(plan_);
  }

 private:
  static std::vector<Task> tasks_of(std::span<const Choice> choices) {
    std::vector<Task> tasks;
    tasks.reserve(choices.size());
    for (const Choice& choice : choices) {
      const CompiledNode& node = *choice.node;
      tasks.push_back(
          {tasks.size(), &node.node(), node.tensors(), node.in_arena(), choice.dispatch.scratch_bytes, node.level()});
    }
    return tasks;
  }

  int64_t end_of_range_flags() const {
    return plan_.range_flags_offset + std::ssize(plan_.range_checks) * int64_t{sizeof(program::RangeFlags)};
  }

  // Returns where the flags of each choice begin. All the iterations of a loop share them.
  std::vector<int64_t> add_range_checks() {
    std::vector<int64_t> offsets;
    offsets.reserve(choices_.size());
    for (const Choice& choice : choices_) {
      offsets.push_back(end_of_range_flags());
      for (uint32_t i = 0; choice.shader && i < choice.shader->range_checks; ++i)
        plan_.range_checks.push_back({choice.shader->id, i});
    }
    return offsets;
  }

  // This may also delay some tasks, to save memory.
  ArenaLayout lay_out_arena(std::span<const int64_t> tensor_bytes, int64_t guard_bytes) {
    ArenaLayout arena(stage_.graph, tasks_, tensor_bytes, end_of_range_flags(), guard_bytes);
    if (!limit_memory(stage_.graph, tasks_, tensor_bytes, arena.unguarded_bytes())) return arena;
    return {stage_.graph, tasks_, tensor_bytes, end_of_range_flags(), guard_bytes};
  }

  // Adds consecutive tasks that are all in one loop, or in none. A loop is unrolled: its iterations differ only in
  // their parameters.
  void add_iterations(size_t first, size_t end) {
    const ir::Node& node = *tasks_[first].node;
    const int64_t iterations = node.loop < 0 ? 1 : sizes_(stage_.graph.loops[node.loop].iterations);
    if (iterations > (kMaxDispatches - std::ssize(plan_.dispatches)) / static_cast<int64_t>(end - first)) {
      reject("{}: {} steps would take a run above the limit of {} dispatches", node.origins.front(), iterations,
             kMaxDispatches);
    }
    for (int64_t iteration = 0; iteration < iterations; ++iteration) {
      sizes_.go_to_iteration(iteration);
      for (size_t task = first; task < end; ++task) {
        if (task == first || tasks_[task].level != tasks_[task - 1].level) {
          ++level_;
          counters_in_level_ = 0;
        }
        add_dispatch(task);
      }
    }
  }

  void add_dispatch(size_t task) {
    const Choice& choice = choices_[tasks_[task].number];
    if (!choice.shader) return;
    const std::vector<Parameter>& parameters = choice.shader->parameters;
    program::Dispatch& dispatch = plan_.dispatches.emplace_back(program::Dispatch{
        .node = choice.node->id(),
        .shader = choice.shader->id,
        .level = level_,
        .workgroups = choice.dispatch.groups,
        .work = choice.work,
        .first_word = static_cast<uint32_t>(plan_.words.size()),
        .word_count = static_cast<uint32_t>(parameters.size()),
    });
    for (const Parameter& parameter : parameters) plan_.words.push_back(word_for(parameter, task));
    if (choice.shader->spills_parameters) {
      dispatch.spill_offset = plan_.arena_bytes;
      plan_.arena_bytes += round_up(std::ssize(parameters) * kWordBytes, kMemoryAlignment);
    }
    counters_in_level_ += choice.dispatch.counters;
    plan_.counters = std::max(plan_.counters, counters_in_level_);
  }

  Word word_for(const Parameter& parameter, size_t task) {
    using enum Parameter::Kind;
    switch (parameter.kind) {
      case kAddress:
        if (arena_.holds(parameter.tensor)) return in_arena(arena_.tensor(parameter.tensor));
        return {place_of(parameter.tensor), Word::Base::kWeight};
      case kAddressSlot: return {place_of(parameter.tensor) * kWordBytes, Word::Base::kArena};
      case kScratch: return in_arena(arena_.scratch(task));
      case kCounters: return {counters_in_level_ * sizeof(uint32_t), Word::Base::kCounters};
      case kFaultRecord: return {0, Word::Base::kFaultRecord};
      case kRangeFlags: return in_arena(range_flags_[tasks_[task].number]);
      case kSite: plan_.sites.push_back(parameter.site); return {plan_.sites.size()};
      case kSize: return {static_cast<uint64_t>(sizes_(parameter.size))};
      case kReciprocal: return {kernels::reciprocal_of(sizes_(parameter.size))};
      case kValue: break;
    }
    return {bits_of(sizes_(parameter.value))};
  }

  uint64_t place_of(ir::TensorId tensor) const {
    ensure(stage_.places[tensor] >= 0, "a shader uses only the tensors of its node");
    return stage_.places[tensor];
  }

  const CompiledStage& stage_;
  std::span<const Choice> choices_;
  ir::Evaluator& sizes_;
  std::vector<Task> tasks_;
  Plan plan_;
  std::vector<int64_t> range_flags_;
  ArenaLayout arena_;
  int level_ = -1;
  int64_t counters_in_level_ = 0;
};

}  // namespace

Plan assemble(const CompiledStage& stage, std::span<const Choice> choices, ir::Evaluator& sizes,
              std::span<const int64_t> tensor_bytes, int64_t guard_bytes) {
  return Assembler(stage, choices, sizes, tensor_bytes, guard_bytes).assemble();
}

}  // namespace pumice::compiler
