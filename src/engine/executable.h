// A model made ready to run on one GPU, at any input size.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/options.h"
#include "engine/widening.h"
#include "ops/stage.h"
#include "runtime/gpu.h"
#include "runtime/memory/tensor_heap.h"

namespace pumice::runtime {

class Program;
class Session;
struct RunFacts;

// A dense tensor of the type that the model declares.
struct Argument {
  std::vector<int64_t> shape;
  Handle data = kNoHandle;  // Stays that for an empty tensor.
};

// Gives the memory for the model's output `index`. It is called once for each output of a run.
using OutputAllocator = std::function<Handle(size_t index, std::span<const int64_t> shape)>;

class Executable {
 public:
  // A model whose input shapes are all fixed is compiled here, shaders and all. Its constants may borrow their bytes
  // until this returns: only those that a later program might need are copied.
  Executable(std::shared_ptr<Session> session, ops::Model model);
  ~Executable();

  // Returns when the GPU has finished. `inputs` are in the model's order. Any number of threads may call it.
  void run(std::span<const Argument> inputs, const OutputAllocator& allocate_output);

 private:
  struct Match;

  // Null if a run must decide the program.
  std::shared_ptr<Program> compile_if_fixed();
  Match build(const ops::Stage& stage, const RunFacts& facts);
  Match find(const ops::Stage& stage, const RunFacts& facts);  // Its program is null if there is none.
  Match find_or_build(const ops::Stage& stage, const RunFacts& facts);
  // Calls `attempt` with the stage's program, and again with wider ones for as long as some value does not fit fp16.
  void run_until_all_fit(const ops::Stage& stage, std::span<const Argument> inputs, bool& has_warned,
                         const auto& attempt);
  // Drops the programs that are too narrow. False if another thread has done so since `program` was built.
  bool widen(const Program& program, const DoesNotFitHalf& failure);
  void run_stages(std::span<const Argument> inputs, const OutputAllocator& allocate_output);

  std::shared_ptr<Session> session_;
  int partition_;                    // Its number in the session's cache of programs.
  std::optional<uint64_t> entropy_;  // Set if the model draws random numbers.
  std::atomic<uint64_t> runs_ = 0;
  std::shared_ptr<const ops::Stage> first_stage_;
  // Set if no run can need another. It could not be built again, so it is not in the cache.
  std::shared_ptr<Program> only_program_;
  std::mutex build_mutex_;
  Widener widener_;  // Guarded by that.
};

}  // namespace pumice::runtime
