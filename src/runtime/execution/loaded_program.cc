#include "runtime/execution/loaded_program.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "runtime/temporary.h"

namespace pumice::runtime {

using program::Binding;
using program::Cache;

// Binds the tensors of one run, which may overlap one another in any way.
class LoadedProgram::Run {
 public:
  Run(LoadedProgram& owner, const LoadedPlan& loaded, std::span<const Argument> inputs, std::span<const Handle> results)
      : owner_(owner),
        program_(owner.program_),
        loaded_(loaded),
        inputs_(inputs),
        results_(results),
        is_in_place_(loaded.in_place &&
                     std::ranges::all_of(program_.caches, [&](const Cache& cache) { return is_in_place(cache); })) {}

  RunRecord run(const Timing& timing, const std::function<const LoadedPlan*()>& next) && {
    may_repeat_ = program_.checks_ranges || timing.is_on;
    RunRecord record{.plan = is_in_place_ ? &loaded_.in_place : &loaded_.plan};
    TensorHeap& heap = owner_.memory_.gpu().heap();
    if (!(*record.plan)->dispatches.empty()) dispatch(timing, next, record);
    for (const Detour& detour : detours_) {
      if (may_repeat_) heap.copy(detour.to, detour.through.handle(), detour.bytes);
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      if (const auto& bytes = loaded_.results[i].host_bytes; !bytes.empty()) heap.upload(results_[i], bytes);
    }
    return record;
  }

 private:
  // Kernels read and write in any order. So a result that shares memory with an input is written elsewhere first, and
  // copied to its place in the same submission or, if the run may have to be repeated, once it has succeeded.
  struct Detour {
    Temporary through;
    Handle to;
    int64_t bytes;
  };

  int64_t input_bytes(size_t i) const { return byte_count(program_.inputs[i].type, inputs_[i].shape); }

  int count_overlapped_inputs(Handle data, int64_t bytes) const {
    int count = 0;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].data < data + bytes && data < inputs_[i].data + input_bytes(i)) ++count;
    }
    return count;
  }

  bool is_in_place(const Cache& cache) const {
    const auto& [shape, data] = inputs_[cache.input];
    return data == results_[cache.result] && shape == loaded_.results[cache.result].shape &&
           count_overlapped_inputs(data, input_bytes(cache.input)) == 1;
  }

  vulkan::Region bind(const Binding& binding, Transfers& transfers) {
    const size_t i = binding.index;
    if (binding.kind == Binding::Kind::kInput) return transfers.read(inputs_[i].data, input_bytes(i));

    const int64_t bytes = byte_count(program_.results[i].type, loaded_.results[i].shape);
    const bool is_cache = is_in_place_ && std::ranges::count(program_.caches, i, &Cache::result) != 0;
    if (is_cache || count_overlapped_inputs(results_[i], bytes) == 0)
      return transfers.write(results_[i], bytes, owner_.hints_[i]);
    detours_.push_back({Temporary(owner_.memory_, bytes), results_[i], bytes});
    const vulkan::Region through = transfers.write(detours_.back().through.handle(), bytes, nullptr);
    if (!may_repeat_) transfers.copy_afterwards(transfers.write(results_[i], bytes, owner_.hints_[i]), through);
    return through;
  }

  void dispatch(const Timing& timing, const std::function<const LoadedPlan*()>& next, RunRecord& record) {
    const SessionMemory::BorrowedFrame frame = owner_.memory_.borrow_frame();
    std::vector<uint64_t> table;
    table.reserve(program_.bindings.size());
    for (const Binding& binding : program_.bindings) {
      table.push_back(bind(binding, frame->transfers()).address());
      if (table.back() % program::kTensorAlignment != 0)
        reject("a tensor on the device must be aligned to {} bytes", program::kTensorAlignment);
    }

    const PlanPtr& plan = *record.plan;
    const Resources resources = owner_.resources();
    const auto next_plan = [&] {
      const LoadedPlan* loaded = next();
      return loaded == nullptr ? nullptr : is_in_place_ ? loaded->in_place : loaded->plan;
    };
    if (!timing.is_on) return frame->run(plan, resources, table, next ? next_plan : NextPlan());
    record.dispatch_ends = frame->run_timed(*plan, resources, table);
    if (timing.alternatives.empty()) return;

    for (const program::Plan& alternative : timing.alternatives) {
      // A GPU lowers its clocks while shaders compile, and is slow to raise them again.
      const std::chrono::milliseconds warm_up(record.alternatives.empty() ? 600 : 0);
      record.alternatives.push_back(frame->benchmark(alternative, resources, table, warm_up));
    }
    frame->run(plan, resources, table);  // The alternatives have left results that are rounded differently.
  }

  LoadedProgram& owner_;
  const program::Program& program_;
  const LoadedPlan& loaded_;
  std::span<const Argument> inputs_;
  std::span<const Handle> results_;
  bool is_in_place_;  // Every cache has its input and its result in one buffer.
  bool may_repeat_ = false;
  std::vector<Detour> detours_;
};

LoadedProgram::LoadedProgram(SessionMemory& memory, const program::Program& program)
    : memory_(memory), program_(program), shaders_(memory.new_shader_table()), hints_(program.results.size()) {
  std::ranges::generate(hints_, [] { return std::make_shared<FetchHint>(); });
}

void LoadedProgram::load_weights(const program::WeightRecipes& recipes, Constants constants) {
  weights_ = memory_.weights().provide(program_.weights, recipes, constants);
}

LoadedPlan LoadedProgram::load_plan(program::Plan plan, std::vector<program::SizedResult> results) const {
  LoadedPlan loaded{std::move(results), std::make_shared<const program::Plan>(std::move(plan))};
  if (program_.caches.empty()) return loaded;
  loaded.in_place = std::make_shared<const program::Plan>(loaded.plan->without(
      [&](program::NodeId node) { return std::ranges::count(program_.caches, node, &Cache::copy) != 0; }));
  return loaded;
}

void LoadedProgram::prepare(const LoadedPlan& loaded) { memory_.borrow_frame()->prepare(loaded.plan, resources()); }

RunRecord LoadedProgram::run(const LoadedPlan& loaded, std::span<const Argument> inputs,
                             std::span<const Handle> results, const Timing& timing,
                             const std::function<const LoadedPlan*()>& next) {
  return Run(*this, loaded, inputs, results).run(timing, next);
}

}  // namespace pumice::runtime
