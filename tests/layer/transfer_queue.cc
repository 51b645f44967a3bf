// A Vulkan layer that adds a transfer-only queue family, for a driver such as lavapipe that has none.
//
// Its queue overtakes the other as far as Vulkan allows: the layer holds the other's submissions back until the host
// waits for that one or a later one. So a missing wait gives a wrong result every time.
#include <vulkan/vk_layer.h>
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace {

struct Submission {
  std::vector<VkCommandBuffer> commands;
  VkFence fence{};
};

struct Device {
  void* dispatch_key = nullptr;  // It comes first, so that this structure can serve as the added queue's handle.
  VkDevice handle{};
  PFN_vkGetDeviceProcAddr get_address = nullptr;
  uint32_t added_family = 0;
  uint32_t real_family = 0;
  VkQueue real_queue{};
  std::deque<Submission> held;

  VkQueue added_queue() { return reinterpret_cast<VkQueue>(this); }
};

VkInstance the_instance;
PFN_vkGetInstanceProcAddr next_of_instance;
// Looked up as the instance is made. Later, older loaders would answer with this layer's own function.
PFN_vkGetPhysicalDeviceQueueFamilyProperties get_real_families;

int64_t transfers = 0;
std::recursive_mutex mutex;  // It also keeps two threads from using a real queue at once.
// By dispatch key. Never destroyed, since calls may come while the process exits.
auto& devices = *new std::map<void*, Device>;

Device& device_of(void* handle) {
  const std::scoped_lock lock(mutex);
  return devices[*static_cast<void**>(handle)];
}

#define NEXT(name, device) reinterpret_cast<PFN_##name>((device).get_address((device).handle, #name))
#define NEXT_OF_INSTANCE(name) reinterpret_cast<PFN_##name>(next_of_instance(the_instance, #name))

constexpr VkQueueFamilyProperties kAddedFamily{
    .queueFlags = VK_QUEUE_TRANSFER_BIT, .queueCount = 1, .minImageTransferGranularity = {1, 1, 1}};

uint32_t count_real_families(VkPhysicalDevice gpu) {
  uint32_t count = 0;
  get_real_families(gpu, &count, nullptr);
  return count;
}

void get_families(VkPhysicalDevice gpu, uint32_t* count, VkQueueFamilyProperties* families) {
  const uint32_t real = count_real_families(gpu);
  const bool has_room = families == nullptr || *count > real;
  get_real_families(gpu, count, families);
  if (has_room && families != nullptr) families[real] = kAddedFamily;
  if (has_room) ++*count;
}

void get_queue(VkDevice handle, uint32_t family, uint32_t index, VkQueue* queue) {
  Device& device = device_of(handle);
  if (family == device.added_family) {
    *queue = device.added_queue();
  } else {
    NEXT(vkGetDeviceQueue, device)(handle, family, index, queue);
  }
}

VkResult create_command_pool(VkDevice handle, const VkCommandPoolCreateInfo* info, const VkAllocationCallbacks* host,
                             VkCommandPool* pool) {
  const Device& device = device_of(handle);
  VkCommandPoolCreateInfo real = *info;
  if (real.queueFamilyIndex == device.added_family) real.queueFamilyIndex = device.real_family;
  return NEXT(vkCreateCommandPool, device)(handle, &real, host, pool);
}

VkResult create_buffer(VkDevice handle, const VkBufferCreateInfo* info, const VkAllocationCallbacks* host,
                       VkBuffer* buffer) {
  const Device& device = device_of(handle);
  VkBufferCreateInfo real = *info;
  if (std::ranges::count(std::span(real.pQueueFamilyIndices, real.queueFamilyIndexCount), device.added_family) > 0)
    real.sharingMode = VK_SHARING_MODE_EXCLUSIVE;
  return NEXT(vkCreateBuffer, device)(handle, &real, host, buffer);
}

// Pumice submits one batch at a time, with a fence and no semaphore.
VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* work, VkFence fence) {
  const std::scoped_lock lock(mutex);
  Device& device = device_of(queue);
  if (queue == device.real_queue && count == 1) {
    device.held.push_back({{work->pCommandBuffers, work->pCommandBuffers + work->commandBufferCount}, fence});
    return VK_SUCCESS;
  }
  if (queue != device.real_queue) ++transfers;
  return NEXT(vkQueueSubmit, device)(queue == device.added_queue() ? device.real_queue : queue, count, work, fence);
}

// Passes on the submissions up to the last one that has any of these fences.
VkResult release(Device& device, std::span<const VkFence> fences) {
  const std::scoped_lock lock(mutex);
  const auto is_awaited = [&](const Submission& held) { return std::ranges::count(fences, held.fence) > 0; };
  for (; std::ranges::any_of(device.held, is_awaited); device.held.pop_front()) {
    const auto& [commands, fence] = device.held.front();
    const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = static_cast<uint32_t>(commands.size()),
                            .pCommandBuffers = commands.data()};
    if (const VkResult result = NEXT(vkQueueSubmit, device)(device.real_queue, 1, &work, fence)) return result;
  }
  return VK_SUCCESS;
}

VkResult wait(VkDevice handle, uint32_t count, const VkFence* fences, VkBool32 for_all, uint64_t timeout) {
  Device& device = device_of(handle);
  if (const VkResult result = release(device, {fences, count})) return result;
  return NEXT(vkWaitForFences, device)(handle, count, fences, for_all, timeout);
}

// Takes this layer's link out of the chain that the loader passes down.
template <typename Link>
auto* take_link(const void* chain, VkStructureType type) {
  auto* link = static_cast<Link*>(const_cast<void*>(chain));
  while (link->sType != type || link->function != VK_LAYER_LINK_INFO)
    link = static_cast<Link*>(const_cast<void*>(link->pNext));
  return std::exchange(link->u.pLayerInfo, link->u.pLayerInfo->pNext);
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* host, VkInstance* instance) {
  next_of_instance = take_link<VkLayerInstanceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                         ->pfnNextGetInstanceProcAddr;
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(next_of_instance(nullptr, "vkCreateInstance"));
  const VkResult result = create(info, host, instance);
  if (result != VK_SUCCESS) return result;
  the_instance = *instance;
  get_real_families = NEXT_OF_INSTANCE(vkGetPhysicalDeviceQueueFamilyProperties);
  return result;
}

VkResult create_device(VkPhysicalDevice gpu, const VkDeviceCreateInfo* info, const VkAllocationCallbacks* host,
                       VkDevice* handle) {
  const auto* link = take_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  const uint32_t added_family = count_real_families(gpu);
  std::vector queues(info->pQueueCreateInfos, info->pQueueCreateInfos + info->queueCreateInfoCount);
  std::erase_if(queues, [&](const VkDeviceQueueCreateInfo& queue) { return queue.queueFamilyIndex == added_family; });
  VkDeviceCreateInfo real = *info;
  real.queueCreateInfoCount = static_cast<uint32_t>(queues.size());
  real.pQueueCreateInfos = queues.data();
  if (const VkResult result = NEXT_OF_INSTANCE(vkCreateDevice)(gpu, &real, host, handle)) return result;

  Device& device = device_of(*handle);
  device = {*reinterpret_cast<void**>(*handle), *handle, link->pfnNextGetDeviceProcAddr, added_family,
            queues.front().queueFamilyIndex};
  NEXT(vkGetDeviceQueue, device)(*handle, device.real_family, 0, &device.real_queue);
  return VK_SUCCESS;
}

#define HOOK(function, with) \
  if (name == std::string_view(#function)) return reinterpret_cast<PFN_vkVoidFunction>(PFN_##function{with})

PFN_vkVoidFunction get_device_address(VkDevice device, const char* name) {
  HOOK(vkCreateBuffer, create_buffer);
  HOOK(vkCreateCommandPool, create_command_pool);
  HOOK(vkGetDeviceProcAddr, get_device_address);
  HOOK(vkGetDeviceQueue, get_queue);
  HOOK(vkQueueSubmit, submit);
  HOOK(vkWaitForFences, wait);
  return device_of(device).get_address(device, name);
}

PFN_vkVoidFunction get_instance_address(VkInstance instance, const char* name) {
  HOOK(vkCreateDevice, create_device);
  HOOK(vkCreateInstance, create_instance);
  HOOK(vkGetInstanceProcAddr, get_instance_address);
  HOOK(vkGetPhysicalDeviceQueueFamilyProperties, get_families);
  return next_of_instance != nullptr ? next_of_instance(instance, name) : nullptr;
}

}  // namespace

extern "C" {

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* interface) {
  interface->loaderLayerInterfaceVersion = 2;
  interface->pfnGetInstanceProcAddr = get_instance_address;
  interface->pfnGetDeviceProcAddr = get_device_address;
  return VK_SUCCESS;
}

int64_t transfer_submissions() {
  const std::scoped_lock lock(mutex);
  return transfers;
}
}
