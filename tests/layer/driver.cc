// A Vulkan layer that records what Pumice asks of the driver, and makes the driver fail on request.
// tests/python/support/driver.py calls the functions at the end.
#include <vulkan/vk_layer.h>
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace {

struct Device {
  VkDevice handle{};
  PFN_vkGetDeviceProcAddr get_address = nullptr;
  bool is_lost = false;
};

struct State {
  std::mutex mutex;
  VkInstance instance{};
  PFN_vkGetInstanceProcAddr get_address = nullptr;
  std::map<void*, Device> devices;  // By dispatch key.
  std::string trace;                // For each call: the function, a tab, any text that it was given, and a form feed.

  int64_t successes_left = 0;  // Before the failures begin.
  int64_t failures_left = 0;
  std::string lose_in;  // The function that is to report the loss of its device.
  int64_t memory_capacity = INT64_MAX;
  int64_t memory_in_use = 0;
  std::map<VkDeviceMemory, int64_t> memory;
};

// Never destroyed, since calls may come while the process exits.
State& state = *new State;

// The loader begins a device, its queues and its command buffers with the same pointer.
Device& device_of(void* handle) { return state.devices[*static_cast<void**>(handle)]; }

PFN_vkVoidFunction next_function(void* handle, const char* name) {
  std::unique_lock lock(state.mutex);
  const Device device = device_of(handle);
  lock.unlock();
  return device.get_address(device.handle, name);
}

#define NEXT(name, handle) reinterpret_cast<PFN_##name>(next_function(handle, #name))
#define NEXT_OF_INSTANCE(name) reinterpret_cast<PFN_##name>(state.get_address(state.instance, #name))

void record(const char* function, const char* text = "") {
  const std::string line = std::string(function) + '\t' + text + '\f';
  const std::scoped_lock lock(state.mutex);
  const bool is_spin = line == "vkGetFenceStatus\t\f" && state.trace.ends_with(line);
  if (!is_spin) state.trace += line;
}

bool is_out_of_memory(const char* function) {
  std::unique_lock lock(state.mutex);
  const bool fails = state.successes_left-- <= 0 && state.failures_left-- > 0;
  lock.unlock();
  record(function, fails ? "failed" : "");
  return fails;
}

bool is_lost(void* handle, const char* function) {
  const std::scoped_lock lock(state.mutex);
  if (state.lose_in == function) {
    state.lose_in.clear();
    device_of(handle).is_lost = true;
  }
  return device_of(handle).is_lost;
}

VkResult allocate_memory(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks* host,
                         VkDeviceMemory* memory) {
  const auto allocate = NEXT(vkAllocateMemory, device);
  const auto bytes = static_cast<int64_t>(info->allocationSize);
  if (is_out_of_memory("vkAllocateMemory")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  const std::scoped_lock lock(state.mutex);
  if (bytes > state.memory_capacity - state.memory_in_use) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  const VkResult result = allocate(device, info, host, memory);
  if (result == VK_SUCCESS) state.memory_in_use += state.memory[*memory] = bytes;
  return result;
}

void free_memory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* host) {
  const auto release = NEXT(vkFreeMemory, device);
  const std::scoped_lock lock(state.mutex);
  if (const auto entry = state.memory.extract(memory)) state.memory_in_use -= entry.mapped();
  release(device, memory, host);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* work, VkFence fence) {
  if (is_out_of_memory("vkQueueSubmit")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  if (is_lost(queue, "vkQueueSubmit")) return VK_ERROR_DEVICE_LOST;
  // A device that is lost during a wait signals its fence without having done the work.
  const bool drops_work = is_lost(queue, "vkWaitForFences");
  return NEXT(vkQueueSubmit, queue)(queue, drops_work ? 0 : count, work, fence);
}

VkResult wait(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 for_all, uint64_t timeout) {
  record("vkWaitForFences");
  const VkResult result = NEXT(vkWaitForFences, device)(device, count, fences, for_all, timeout);
  return is_lost(device, "vkWaitForFences") ? VK_ERROR_DEVICE_LOST : result;
}

VkResult poll(VkDevice device, VkFence fence) {
  record("vkGetFenceStatus");
  const VkResult result = NEXT(vkGetFenceStatus, device)(device, fence);
  return result == VK_SUCCESS && is_lost(device, "vkWaitForFences") ? VK_ERROR_DEVICE_LOST : result;
}

VkResult name_object(VkDevice device, const VkDebugUtilsObjectNameInfoEXT* info) {
  record(info->objectType == VK_OBJECT_TYPE_BUFFER ? "name of a buffer" : "name of a pipeline", info->pObjectName);
  return NEXT_OF_INSTANCE(vkSetDebugUtilsObjectNameEXT)(device, info);
}

void begin_label(VkCommandBuffer commands, const VkDebugUtilsLabelEXT* label) {
  record("vkCmdBeginDebugUtilsLabelEXT", label->pLabelName);
  NEXT_OF_INSTANCE(vkCmdBeginDebugUtilsLabelEXT)(commands, label);
}

void end_label(VkCommandBuffer commands) {
  record("vkCmdEndDebugUtilsLabelEXT");
  NEXT_OF_INSTANCE(vkCmdEndDebugUtilsLabelEXT)(commands);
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
  state.get_address = take_link<VkLayerInstanceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                          ->pfnNextGetInstanceProcAddr;
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(state.get_address(nullptr, "vkCreateInstance"));
  const VkResult result = create(info, host, instance);
  state.instance = *instance;
  return result;
}

VkResult create_device(VkPhysicalDevice gpu, const VkDeviceCreateInfo* info, const VkAllocationCallbacks* host,
                       VkDevice* device) {
  if (is_out_of_memory("vkCreateDevice")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  const auto* link = take_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  const VkResult result = NEXT_OF_INSTANCE(vkCreateDevice)(gpu, info, host, device);
  const std::scoped_lock lock(state.mutex);
  if (result == VK_SUCCESS) device_of(*device) = {*device, link->pfnNextGetDeviceProcAddr};
  return result;
}

#define HOOK(name, ...) {#name, reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_##name>(__VA_ARGS__))}
#define RECORDED(name)                       \
  HOOK(name, [](auto handle, auto... rest) { \
    record(#name);                           \
    NEXT(name, handle)(handle, rest...);     \
  })
#define MAY_FAIL(name)                                                                                    \
  HOOK(name, [](auto handle, auto... rest) {                                                              \
    return is_out_of_memory(#name) ? VK_ERROR_OUT_OF_DEVICE_MEMORY : NEXT(name, handle)(handle, rest...); \
  })

PFN_vkVoidFunction get_device_address(VkDevice device, const char* name) {
  static const auto& hooks = *new std::map<std::string_view, PFN_vkVoidFunction>{
      HOOK(vkAllocateMemory, allocate_memory),
      HOOK(vkFreeMemory, free_memory),
      HOOK(vkGetDeviceProcAddr, get_device_address),
      HOOK(vkGetFenceStatus, poll),
      HOOK(vkQueueSubmit, submit),
      HOOK(vkWaitForFences, wait),
      MAY_FAIL(vkAllocateCommandBuffers),
      MAY_FAIL(vkBeginCommandBuffer),
      MAY_FAIL(vkBindBufferMemory),
      MAY_FAIL(vkCreateBuffer),
      MAY_FAIL(vkCreateCommandPool),
      MAY_FAIL(vkCreateComputePipelines),
      MAY_FAIL(vkCreateFence),
      MAY_FAIL(vkCreatePipelineCache),
      MAY_FAIL(vkCreatePipelineLayout),
      MAY_FAIL(vkCreateShaderModule),
      MAY_FAIL(vkEndCommandBuffer),
      MAY_FAIL(vkMapMemory),
      MAY_FAIL(vkResetFences),
      RECORDED(vkCmdCopyBuffer),
      RECORDED(vkCmdDispatch),
  };
  const auto hook = hooks.find(name);
  return hook != hooks.end() ? hook->second : next_function(device, name);
}

PFN_vkVoidFunction get_instance_address(VkInstance instance, const char* name) {
  const std::map<std::string_view, PFN_vkVoidFunction> hooks{
      HOOK(vkCmdBeginDebugUtilsLabelEXT, begin_label), HOOK(vkCmdEndDebugUtilsLabelEXT, end_label),
      HOOK(vkSetDebugUtilsObjectNameEXT, name_object), HOOK(vkCreateDevice, create_device),
      HOOK(vkCreateInstance, create_instance),         HOOK(vkGetInstanceProcAddr, get_instance_address)};
  const auto hook = hooks.find(name);
  if (hook != hooks.end()) return hook->second;
  return state.get_address != nullptr ? state.get_address(instance, name) : nullptr;
}

}  // namespace

extern "C" {

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* interface) {
  interface->loaderLayerInterfaceVersion = 2;
  interface->pfnGetInstanceProcAddr = get_instance_address;
  interface->pfnGetDeviceProcAddr = get_device_address;
  return VK_SUCCESS;
}

// Of the calls that can run out of memory, the next `successes` succeed, and the `failures` after them fail.
void fail_allocations(int64_t successes, int64_t failures) {
  const std::scoped_lock lock(state.mutex);
  state.successes_left = successes;
  state.failures_left = failures;
}

// vkQueueSubmit or vkWaitForFences.
void lose_device_in(const char* function) {
  const std::scoped_lock lock(state.mutex);
  state.lose_in = function;
}

// The capacity and the use count device and staging memory together.
void set_memory_capacity(int64_t bytes) {
  const std::scoped_lock lock(state.mutex);
  state.memory_capacity = bytes;
}

int64_t memory_in_use() {
  const std::scoped_lock lock(state.mutex);
  return state.memory_in_use;
}

// Valid until the next call.
const char* take_trace() {
  static std::string taken;
  const std::scoped_lock lock(state.mutex);
  taken = std::exchange(state.trace, {});
  return taken.c_str();
}
}
