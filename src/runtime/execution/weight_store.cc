#include "runtime/execution/weight_store.h"

#include <unordered_set>
#include <utility>

#include "base/parallel.h"
#include "runtime/memory/spilled_constant.h"
#include "runtime/session_memory.h"

namespace pumice::runtime {

using program::WeightId;

constexpr int64_t kMaxStagingBytesForWeights = int64_t{16} << 20;

// Gets one program's weights onto the device, a batch at a time.
class WeightStore::Loader {
 public:
  Loader(WeightStore& store, std::span<const program::Weight> weights, const program::WeightRecipes& recipes,
         Constants constants)
      : store_(store),
        memory_(store.memory_),
        weights_(weights),
        recipes_(recipes),
        constants_(constants),
        shaders_(memory_.new_shader_table()),
        kept_{std::vector<Budget::Buffer>(weights.size()), std::vector<uint64_t>(weights.size())} {}

  Weights load() && {
    // The shaders of later batches compile while earlier batches upload.
    parallel_for(2, [&](size_t task) {
      if (task == 0) std::ranges::for_each(recipes_.batches, [&](const auto& batch) { load(batch); });
      if (task == 1) parallel_for(recipes_.shaders.size(), [&](size_t i) { shaders_.load(recipes_.shaders[i]); });
    });
    return std::move(kept_);
  }

 private:
  void load(const program::WeightRecipes::Batch& batch) {
    for (const WeightId id : batch.kept) place_with_sources(id);
    CopyQueue& copy_queue = memory_.gpu().copy_queue();
    const vulkan::TimelinePoint arrival = copy_queue.upload(std::exchange(to_upload_, {}), kMaxStagingBytesForWeights);
    for (const auto& [id, buffer] : placed_) {
      if (!weights_[id].node) evict(*constants_[id]);
    }
    copy_queue.wait(arrival);
    compute(batch.plan.without([&](program::NodeId node) { return !to_compute_.contains(node); }));

    for (const WeightId id : batch.kept)
      store_.by_identity_[weights_[id].identity] = kept_.buffers[id] = placed_.at(id);
    placed_.clear();
    to_compute_.clear();
  }

  void place_with_sources(WeightId wanted) {
    for (std::vector pending{wanted}; !pending.empty();) {
      const WeightId id = pending.back();
      pending.pop_back();
      if (!placed_.contains(id) && place(id))
        pending.insert(pending.end(), weights_[id].sources.begin(), weights_[id].sources.end());
    }
  }

  // Finds the weight on the device, or else allocates it and has it filled. Returns whether it is new.
  bool place(WeightId id) {
    const program::Weight& weight = weights_[id];
    Budget::Buffer& buffer = placed_[id];
    if (const auto stored = store_.by_identity_.find(weight.identity); stored != store_.by_identity_.end())
      buffer = stored->second.lock();
    const bool is_new = !buffer;
    const vulkan::Memory kind = weight.node ? vulkan::Memory::kDevice : vulkan::Memory::kUploaded;
    if (is_new) buffer = memory_.budget().allocate(weight.bytes, weight.label, kind);
    kept_.addresses[id] = buffer->address();

    if (is_new && weight.node) to_compute_.insert(*weight.node);
    if (is_new && !weight.node) to_upload_.push_back({buffer, 0, constants_[id]->bytes()});
    return is_new;
  }

  void compute(program::Plan plan) {
    const std::vector<program::Dispatch>& dispatches = plan.dispatches;
    if (dispatches.empty()) return;
    parallel_for(dispatches.size(), [&](size_t i) { shaders_.load(recipes_.shaders[dispatches[i].shader]); });
    memory_.borrow_frame()->run(std::make_shared<const program::Plan>(std::move(plan)), {shaders_, kept_.addresses},
                                {});
  }

  WeightStore& store_;
  SessionMemory& memory_;
  std::span<const program::Weight> weights_;
  const program::WeightRecipes& recipes_;
  Constants constants_;
  ShaderTable shaders_;
  Weights kept_;
  // Of the current batch.
  std::unordered_map<WeightId, Budget::Buffer> placed_;
  std::unordered_set<program::NodeId> to_compute_;
  std::vector<CopyQueue::Upload> to_upload_;
};

WeightStore::Weights WeightStore::provide(std::span<const program::Weight> weights,
                                          const program::WeightRecipes& recipes, Constants constants) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(by_identity_, [](const auto& entry) { return entry.second.expired(); });
  return Loader(*this, weights, recipes, constants).load();
}

}  // namespace pumice::runtime
