#include "engine/constant_store.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/session.h"
#include "runtime/memory/spilled_constant.h"
#include "runtime/memory/uploader.h"

namespace pumice::runtime {
namespace {

// Bounds the memory that sources take beside their packed copies.
constexpr int64_t kBatchBytes = int64_t{24} << 20;

}  // namespace

// Tensors that are made in one submission.
class ConstantStore::Batch {
 public:
  Batch(ConstantStore& store, const ir::Graph& graph, std::span<const CompiledNode* const> launches)
      : store_(store),
        graph_(graph),
        launches_(launches),
        producers_(graph.producers()),
        consumers_(graph.consumers()),
        uploader_(store.session_.gpu()) {}

  void add(ir::TensorId wanted) {
    for (std::vector<ir::TensorId> pending{wanted}; !pending.empty();) {
      const ir::TensorId id = pending.back();
      pending.pop_back();
      if (!addresses_.contains(id) && place(id))
        std::ranges::copy(launches_[producers_[id]]->inputs(), std::back_inserter(pending));
    }
    kept_.push_back(wanted);
    if (bytes_ >= kBatchBytes) finish();
  }

  void finish() {
    uploader_.finish();
    Session& session = store_.session_;
    std::ranges::stable_sort(folding_, {}, &CompiledNode::level);
    ir::Evaluator no_symbols({});
    const std::vector<ir::TensorId> of_each_size = tensors_of_each_size(graph_);
    const Planner planner{graph_, of_each_size, addresses_, session.gpu(), session.options()};
    const auto plan = std::make_shared<const Plan>(planner.plan(folding_, no_symbols));
    if (!plan->steps.empty()) session.borrow_frame()->run(plan, {});

    for (const ir::TensorId id : kept_) {
      const Digest identity = graph_.tensors[id].identity;
      store_.by_identity_[identity] = weights.buffers.emplace_back(buffers_.at(identity));
      weights.addresses[id] = addresses_.at(id);
    }
    kept_.clear();
    folding_.clear();
    addresses_.clear();
    buffers_.clear();
    bytes_ = 0;
  }

  Weights weights;  // Those of the batches that are finished.

 private:
  std::string label_of(ir::TensorId id) const {
    if (consumers_[id].empty()) return "weights";
    return fmt::format("weights for {}", fmt::join(graph_.nodes[consumers_[id].front()].origins, ", "));
  }

  // Finds or allocates the tensor's buffer. Returns whether its node must run.
  bool place(ir::TensorId id) {
    const ir::Tensor& tensor = graph_.tensors[id];
    Budget::Buffer& buffer = buffers_[tensor.identity];
    if (const auto stored = store_.by_identity_.find(tensor.identity); !buffer && stored != store_.by_identity_.end())
      buffer = stored->second.lock();
    const bool is_new = !buffer;
    const int64_t bytes = tensor.bytes().offset();
    if (is_new) buffer = store_.session_.budget().allocate(bytes, label_of(id));
    addresses_[id] = buffer->address();
    if (is_new) bytes_ += bytes;

    if (tensor.role == ir::Role::kConstant) {
      if (is_new) uploader_.upload({buffer.get(), 0, bytes}, tensor.contents->bytes());
      evict(*tensor.contents);
      return false;
    }
    // Equal tensors have equal histories, and so equal levels: whichever is computed is ready in time for both.
    if (is_new) folding_.push_back(launches_[producers_[id]]);
    return is_new;
  }

  ConstantStore& store_;
  const ir::Graph& graph_;
  std::span<const CompiledNode* const> launches_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> consumers_;
  std::unordered_map<Digest, Budget::Buffer> buffers_;
  std::unordered_map<ir::TensorId, uint64_t> addresses_;
  std::vector<ir::TensorId> kept_;
  std::vector<const CompiledNode*> folding_;
  int64_t bytes_ = 0;
  Uploader uploader_;  // Last, since its end waits for its copies into the buffers.
};

ConstantStore::Weights ConstantStore::provide(const ir::Graph& graph, std::span<const CompiledNode* const> launches,
                                              std::span<const ir::TensorId> wanted) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(by_identity_, [](const auto& entry) { return entry.second.expired(); });
  Batch batch(*this, graph, launches);
  // The largest first, while there is the most room for their sources.
  std::vector<ir::TensorId> by_size(wanted.begin(), wanted.end());
  std::ranges::stable_sort(by_size, std::greater(),
                           [&](ir::TensorId id) { return graph.tensors[id].bytes().offset(); });
  for (const ir::TensorId id : by_size) batch.add(id);
  batch.finish();
  return std::move(batch.weights);
}

}  // namespace pumice::runtime
