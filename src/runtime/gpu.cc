#include "runtime/gpu.h"

#include <map>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "runtime/quad_probe.h"

namespace pumice::runtime {

std::shared_ptr<Gpu> Gpu::shared(size_t adapter_index) {
  const std::vector<vulkan::Adapter>& adapters = vulkan::adapters();
  if (adapters.empty()) fail(Fault::kDevice, "{}", vulkan::why_no_adapter());
  if (adapter_index >= adapters.size()) {
    reject("there is no GPU {}; they are numbered from 0 to {}", adapter_index, adapters.size() - 1);
  }

  struct Opened {
    std::mutex mutex;
    // By adapter, the current one last. Those that were lost stay, since ORT may still hold their tensors.
    std::map<size_t, std::vector<std::shared_ptr<Gpu>>> gpus;
  };
  static Opened& opened = *new Opened;

  const std::scoped_lock lock(opened.mutex);
  auto& gpus = opened.gpus[adapter_index];
  if (gpus.empty() || gpus.back()->device().lost()) gpus.push_back(std::make_shared<Gpu>(adapters[adapter_index]));
  return gpus.back();
}

const DeviceProfile& Gpu::profile() {
  std::call_once(probed_, [&] { profile_ = probed_profile(device_); });
  return profile_;
}

}  // namespace pumice::runtime
