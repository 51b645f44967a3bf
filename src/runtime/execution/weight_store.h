// The weights on the device, which all programs of an ORT session share.
//
// A weight that is computed from others, as a packed one is, is made here once by an ordinary kernel. Its sources are
// on the device only for that long.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/constant.h"
#include "program/plan.h"
#include "runtime/memory/budget.h"

namespace pumice::runtime {

class SessionMemory;

// For each of a program's weights, the bytes to upload, or null if it is computed.
using Constants = std::span<const std::shared_ptr<const ir::Constant>>;

// Thread-safe.
class WeightStore {
 public:
  explicit WeightStore(SessionMemory& memory) : memory_(memory) {}

  // By WeightId. A weight stays on the device for as long as some program holds it. Mere sources have no buffer.
  struct Weights {
    std::vector<Budget::Buffer> buffers;
    std::vector<uint64_t> addresses;
  };

  // Follows the recipes, but only for the weights that are not on the device already.
  Weights provide(std::span<const program::Weight> weights, const program::WeightRecipes& recipes, Constants constants);

 private:
  class Loader;

  SessionMemory& memory_;
  std::mutex mutex_;
  std::unordered_map<Digest, std::weak_ptr<const vulkan::Buffer>> by_identity_;
};

}  // namespace pumice::runtime
