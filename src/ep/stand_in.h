// Pumice under the name of ONNX Runtime's WebGPU provider, which it takes only if its library is registered by that
// name.
//
// onnxruntime-genai keeps a KV cache on the device only for the providers that it knows. Of WebGPU's it needs no more
// than an allocator and copies, so Pumice can stand in for it. It then keeps that provider's promises: there is one
// device, whose memory has the id 0, and new tensors are zeros.
#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/provider_options.h"

namespace pumice::ep {

inline constexpr const char* kWebGpuName = "WebGpuExecutionProvider";

// Thread-safe.
class StandIn {
 public:
  // Fails if this ONNX Runtime was built with the WebGPU provider.
  StandIn();

  // The options with WebGPU's turned into Pumice's, or left out if they change no result.
  static std::vector<engine::Setting> translated(std::span<const engine::Setting> settings);
  // Fails if the WebGPU provider's own plugin has been registered too.
  static void require_alone();

  // The adapter behind its one device. The first session's request decides it, since genai opens some sessions of its
  // own that have no options. Rejects a later request for another.
  size_t adapter(const engine::DeviceRequest& request = {});

 private:
  std::mutex mutex_;
  std::optional<size_t> adapter_;
};

}  // namespace pumice::ep
