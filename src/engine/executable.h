// A model made ready to run on one GPU, at any input sizes. It compiles a program whenever a run passes the guards of
// none that it has, and leads each run through the model's stages.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "compiler/widener.h"
#include "engine/live_program.h"
#include "ops/rng_state.h"
#include "ops/stage.h"
#include "runtime/execution/range_checks.h"

namespace pumice::engine {

struct ExecutableSettings {
  bool compiles_only_when_asked = false;
  bool half_precision = false;  // Even if the session's options do not say so.
};

class Executable {
 public:
  // A model whose input shapes are all fixed is compiled here, shaders and all. Its constants may borrow their bytes
  // until this returns: only those that a later program might need are copied.
  Executable(std::shared_ptr<Session> session, ops::Model model, ExecutableSettings settings = {});
  ~Executable();

  // Returns when the GPU has finished. `inputs` are in the model's order. Any number of threads may call it.
  void run(std::span<const runtime::Argument> inputs, const OutputAllocator& allocate_output, TracePoint point = {});

  // A program that serves a run, at that run's sizes.
  struct Match {
    std::shared_ptr<LiveProgram> program;
    std::shared_ptr<const LiveProgram::Instance> instance;
  };

  // The first stage's, with no run. `facts` has no shape for the state of the random numbers.
  Match compile_for(program::RunFacts facts);
  // The same for inputs whose free sizes have these names. It does nothing if the model has others, or needs to read an
  // input.
  void compile_for(const std::map<std::string, int64_t>& sizes);

  // Drops the programs that use too much fp16. False if another thread has done so since `program` was built.
  bool widen(const LiveProgram& program, const runtime::DoesNotFitHalf& failure);

  // The last input of the next run. Nothing unless the model draws random numbers.
  std::optional<ops::RngState> next_rng_state();

 private:
  // Null if only a run can decide the program.
  std::shared_ptr<LiveProgram> compile_if_fixed();
  Match build(const ops::Stage& stage, const program::RunFacts& facts);
  Match find(const ops::Stage& stage, const program::RunFacts& facts);  // Its program is null if there is none.
  Match find_or_build(const ops::Stage& stage, const program::RunFacts& facts);
  // Calls `attempt` with the stage's program, and again with wider ones for as long as some value does not fit fp16.
  void run_until_all_fit(const ops::Stage& stage, std::span<const runtime::Argument> inputs, bool& has_warned,
                         const auto& attempt);
  void run_stages(std::span<const runtime::Argument> inputs, const OutputAllocator& allocate_output, TracePoint point);

  std::shared_ptr<Session> session_;
  int partition_;                    // Its number in the session's cache of programs.
  std::optional<uint64_t> entropy_;  // Set if the model draws random numbers.
  std::atomic<uint64_t> runs_ = 0;
  std::shared_ptr<const ops::Stage> first_stage_;
  // Set if no run can need another program. The model is then dropped, so this one stays out of the evicting cache.
  std::shared_ptr<LiveProgram> only_program_;
  std::mutex build_mutex_;
  compiler::Widener widener_;  // Protected by that mutex.
};

}  // namespace pumice::engine
