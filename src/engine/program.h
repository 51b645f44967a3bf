// A model compiled for all the sizes that pass its guards. New sizes cost an evaluation, a placement and a recording.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/lru_cache.h"
#include "engine/executable.h"
#include "engine/session.h"
#include "engine/widening.h"
#include "ops/lower.h"
#include "runtime/trace/trace.h"

namespace pumice::runtime {

// The input shapes of a run, and the contents of the few inputs that a program asks for.
struct RunFacts {
  std::vector<std::vector<int64_t>> shapes;
  ops::InputReader read_input;
};

// Thread-safe.
class Program {
 public:
  // A program at one run's sizes.
  struct Instance {
    std::vector<int64_t> symbols;
    std::shared_ptr<const Plan> plan;
    std::vector<std::vector<int64_t>> result_shapes;
    std::vector<std::vector<std::byte>> host_results;  // Empty for the other results.
    std::shared_ptr<const Plan> plan_in_place;         // Without the copies of caches. Null if there are none.
  };

  // `is_first` among the programs of its stage.
  Program(Session& session, ops::Lowered lowered, const Widener& widener, const RunFacts& facts, bool is_first);

  // Null if the guards fail.
  std::shared_ptr<const Instance> instance_for(const RunFacts& facts);
  // Gives every result but the inputs that are passed on. After DoesNotFitHalf, the inputs are fit for another attempt.
  void run(const Instance& instance, std::span<const Argument> inputs, const OutputAllocator& allocate_result);

  const ops::Interface& interface() const { return interface_; }
  ir::DataType type_of_result(size_t index) const;
  int widening_rounds() const { return widening_rounds_; }  // Those that it was built after.
  bool checks_ranges() const;
  // What takes its results. Null if they are the model's outputs.
  const std::shared_ptr<const ops::Stage>& next_stage() const { return next_stage_; }

 private:
  // A result that is an input with a few elements replaced, where nothing else reads that input.
  struct Cache {
    size_t input = 0;
    size_t result = 0;
    const CompiledNode* copy = nullptr;
  };

  void find_caches();
  bool are_caches_in_place(const Instance& instance, std::span<const Argument> inputs,
                           std::span<const Handle> results) const;
  int count_overlaps(Handle result, int64_t bytes, std::span<const Argument> inputs) const;
  std::optional<std::vector<int64_t>> symbols_for(const RunFacts& facts) const;
  Instance instantiate(std::vector<int64_t> symbols, const RunFacts& facts) const;
  // Returns the times that Frame::run_timed gives, if `is_timed`.
  std::vector<double> run_on_device(const Instance& instance, const std::shared_ptr<const Plan>& plan,
                                    std::span<const Argument> inputs, std::span<const Handle> results, bool is_timed);
  Journal::Program describe(const Instance& instance, const Plan& plan, std::span<const Argument> inputs) const;
  Planner planner(bool looks_ahead) const {
    return {graph_, of_each_size_, weights_.addresses, session_.gpu(), session_.options(), looks_ahead};
  }

  Session& session_;
  int widening_rounds_;
  ir::Graph graph_;
  std::vector<ir::TensorId> of_each_size_;
  ops::Interface interface_;
  std::shared_ptr<const ops::Stage> next_stage_;
  std::vector<std::vector<int64_t>> first_shapes_;  // Later runs have the same ranks, and host inputs the same shapes.
  std::deque<CompiledNode> launches_;               // One for each node.
  std::vector<const CompiledNode*> every_run_;      // Those that are not folded, by level.
  ConstantStore::Weights weights_;
  std::unordered_map<ir::TensorId, size_t> result_of_tensor_;
  std::vector<Cache> caches_;
  std::vector<std::shared_ptr<FetchHint>> hints_;  // For each result.

  std::mutex mutex_;
  LruCache<std::vector<int64_t>, std::shared_ptr<const Instance>> instances_;
  std::once_flag profiled_;
};

}  // namespace pumice::runtime
