// The weights on the device, which all programs of an ORT session share.
//
// A folded tensor, such as a packed weight, is computed here once by the ordinary kernels. What it was computed from
// is on the device only for that long.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/compiled_node.h"
#include "runtime/memory/budget.h"

namespace pumice::runtime {

class Session;

// Thread-safe.
class ConstantStore {
 public:
  explicit ConstantStore(Session& session) : session_(session) {}

  // They stay on the device for as long as some program holds them.
  struct Weights {
    std::unordered_map<ir::TensorId, uint64_t> addresses;
    std::vector<Budget::Buffer> buffers;
  };

  // The `wanted` constants and folded tensors. `launches` has one for each node of the graph.
  Weights provide(const ir::Graph& graph, std::span<const CompiledNode* const> launches,
                  std::span<const ir::TensorId> wanted);

 private:
  class Batch;

  Session& session_;
  std::mutex mutex_;
  std::unordered_map<Digest, std::weak_ptr<const vulkan::Buffer>> by_identity_;
};

}  // namespace pumice::runtime
