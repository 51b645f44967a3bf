// A program in use. It joins the two halves: the compiler's planner makes a plan for each new set of sizes, and the
// runtime runs it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/background.h"
#include "base/lru_cache.h"
#include "compiler/planner.h"
#include "engine/session.h"
#include "engine/trace.h"
#include "runtime/execution/loaded_program.h"

namespace pumice::engine {

// Gives the memory for the output `index`. It is called once for each output of a run.
using OutputAllocator = std::function<runtime::Handle(size_t index, ir::DataType type, std::span<const int64_t> shape)>;

// Thread-safe.
class LiveProgram {
 public:
  // The program at one set of sizes.
  struct Instance {
    std::vector<int64_t> symbols;
    runtime::LoadedPlan loaded;
    int magnitude = 0;  // Of its work, in octaves.
  };

  // Compiles the stage for the run that `facts` describes, and loads its weights and that run's shaders.
  LiveProgram(Session& session, const ops::Stage& stage, const program::RunFacts& facts,
              const compiler::Widener& widener);

  // Null if the run does not pass the guards.
  std::shared_ptr<const Instance> instance_for(const program::RunFacts& facts);
  // Does ahead of time what the instance's first run would have to.
  void prepare(const Instance& instance) { loaded_.prepare(instance.loaded); }
  // Allocates and gives every result, other than the inputs that are passed on.
  void run(const Instance& instance, std::span<const runtime::Argument> inputs, const OutputAllocator& allocate_result,
           const TracePoint& point);

  const runtime::LoadedProgram& loaded() const { return loaded_; }
  const program::Program& program() const { return compiled_.program; }
  // The stage that takes its results. Null if they are the model's outputs.
  const std::shared_ptr<const ops::Stage>& next_stage() const { return compiled_.next_stage; }
  // How many times the model had been widened when this was compiled.
  int widening_rounds() const { return widening_rounds_; }

 private:
  compiler::ShaderSink shader_loader();
  std::shared_ptr<const Instance> add_instance(std::vector<int64_t> symbols);
  void compile_ahead(const Instance& instance);
  std::optional<std::vector<int64_t>> predict_after(const Instance& instance);
  std::shared_ptr<const Instance> instance_at(std::vector<int64_t> symbols);
  std::vector<program::Plan> plan_each_variant(const Instance& instance, size_t most);
  std::shared_ptr<const Instance> on_trial(const Instance& usual, const std::shared_ptr<const TuningTable>& table);
  void run_traced(const Instance& instance, std::span<const runtime::Argument> inputs,
                  std::span<const runtime::Handle> results, const TracePoint& point, const Trace::Options& options);

  int widening_rounds_;
  compiler::CompiledStage compiled_;
  bool compiles_ahead_;
  compiler::Planner planner_;
  runtime::LoadedProgram loaded_;

  std::mutex mutex_;
  LruCache<std::vector<int64_t>, std::shared_ptr<const Instance>> instances_;  // By their symbols.
  // Of the latest run, and how far those were from the ones before.
  std::vector<int64_t> last_symbols_, last_step_;
  // A trial is run many times over, to time it.
  struct {
    std::shared_ptr<const TuningTable> table;
    std::shared_ptr<const Instance> instance;
  } last_trial_;

  std::atomic<uint64_t> compiled_ahead_ = 0;  // A bit for each magnitude around which that has begun.
  BackgroundTasks background_;
};

}  // namespace pumice::engine
