// The C API of include/pumice/pumice.h.
#include <fmt/ranges.h>
#include <pumice/pumice.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <new>
#include <ranges>
#include <string_view>

#include "api/counters.h"
#include "api/errors.h"
#include "base/error.h"
#include "base/platform.h"
#include "runtime/gpu.h"
#include "vulkan/external_device.h"
#include "vulkan/query/features.h"

using namespace pumice;
using api::catch_to_status;
using api::given;

namespace {

// Found as the library loads, since the path that it was loaded by may be relative.
const std::filesystem::path kLibraryPath = platform::library_path();

// The GPU whose queue this thread has locked. That keeps it attached.
thread_local std::shared_ptr<runtime::Gpu> locked_gpu;

vulkan::ExternalDevice external_device_of(const PumicePhysicalDevice* gpu) {
  given(gpu, "gpu");
  const auto instance = vulkan::Instance::load(given(gpu->get_instance_proc_addr, "get_instance_proc_addr"),
                                               given(gpu->instance, "instance"));
  if (instance.vkGetPhysicalDeviceFeatures2 == nullptr)
    reject("the VkInstance must be created with an apiVersion of 1.2 or later");
  return {instance, given(gpu->handle, "the physical device")};
}

runtime::TensorHeap& heap_of(const void* data) {
  vulkan::require_unforked();
  return runtime::TensorHeap::owner_of(reinterpret_cast<runtime::Handle>(data));
}

struct OwnedRequirements : PumiceRequirements {
  explicit OwnedRequirements(const vulkan::Capabilities& device)
      : PumiceRequirements{}, needed(device, vulkan::usable_adapter(device).profile) {
    features = &needed.features.v10;
    extensions = needed.extensions.data();
    extension_count = static_cast<uint32_t>(needed.extensions.size());
    queue_family = *device.queue_family;
  }

  vulkan::Requirements needed;
};

}  // namespace

uint32_t PumiceApiVersion() { return PUMICE_API_VERSION; }

const PumicePathChar* PumiceLibraryPath() { return kLibraryPath.c_str(); }

PumiceResult PumiceGetCounter(const char* name, int64_t* value) {
  return catch_to_status([&] {
    const auto names = std::views::keys(api::kCounters);
    const auto found = std::ranges::find(names, std::string_view(given(name, "name")));
    if (found == names.end()) reject("Pumice has no counter '{}'; its counters are: {}", name, fmt::join(names, ", "));
    *given(value, "value") = stats().*found.base()->second;
  });
}

PumiceResult PumiceGetRequirements(const PumicePhysicalDevice* gpu, PumiceRequirements** requirements) {
  return catch_to_status([&] {
    given(requirements, "requirements");
    const vulkan::ExternalDevice external = external_device_of(gpu);
    *requirements = new OwnedRequirements(vulkan::Capabilities(external.instance, external.physical_device));
  });
}

void PumiceReleaseRequirements(PumiceRequirements* requirements) {
  delete static_cast<OwnedRequirements*>(requirements);
}

PumiceResult PumiceAttachDevice(const PumicePhysicalDevice* gpu, VkDevice device, const VkDeviceCreateInfo* create_info,
                                uint32_t queue_family, VkQueue queue, uint32_t* device_id) {
  return catch_to_status([&] {
    given(device_id, "device_id");
    vulkan::ExternalDevice external = external_device_of(gpu);
    external.device = given(device, "device");
    external.create_info = given(create_info, "create_info");
    external.queue_family = queue_family;
    external.queue = given(queue, "queue");
    *device_id = static_cast<uint32_t>(runtime::Gpu::attach(external));
  });
}

PumiceResult PumiceDetachDevice(uint32_t device_id) {
  return catch_to_status([&] { runtime::Gpu::detach(device_id); });
}

PumiceResult PumiceLockQueue(uint32_t device_id) {
  return catch_to_status([&] {
    if (locked_gpu) reject("this thread has locked a queue already");
    locked_gpu = runtime::Gpu::attached(device_id);
    locked_gpu->device().queue_mutex().lock();
  });
}

PumiceResult PumiceUnlockQueue(uint32_t device_id) {
  return catch_to_status([&] {
    if (locked_gpu != runtime::Gpu::attached(device_id)) reject("this thread has not locked that queue");
    locked_gpu->device().queue_mutex().unlock();
    locked_gpu.reset();
  });
}

PumiceResult PumiceWrapBuffer(uint32_t device_id, VkBuffer buffer, VkDeviceSize size, void** data) {
  return catch_to_status([&] {
    given(data, "data");
    const auto gpu = runtime::Gpu::attached(device_id);
    *data = reinterpret_cast<void*>(gpu->heap().wrap(given(buffer, "buffer"), static_cast<int64_t>(size)));
  });
}

PumiceResult PumiceUnwrapBuffer(void* data) {
  return catch_to_status([&] { heap_of(data).unwrap(reinterpret_cast<runtime::Handle>(data)); });
}

PumiceResult PumiceGetTensorBuffer(const void* data, VkBuffer* buffer, VkDeviceSize* offset) {
  return catch_to_status([&] {
    VkBuffer& its_buffer = *given(buffer, "buffer");
    VkDeviceSize& its_offset = *given(offset, "offset");
    const vulkan::Region region = heap_of(data).expose(reinterpret_cast<runtime::Handle>(data));
    its_buffer = region.buffer->handle();
    its_offset = static_cast<VkDeviceSize>(region.offset);
  });
}
