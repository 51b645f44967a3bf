// A Vulkan layer that fills each new buffer in mapped memory with zeros.
//
// Under drm-shim no copy executes, so a buffer that Pumice reads back holds whatever that memory last did, such as
// weights. It would take those for overflows of fp16, and compile the fp32 kernels instead. The layer serves one
// device.
#include <vulkan/vk_layer.h>

#include <cstddef>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

namespace {

VkInstance the_instance;
PFN_vkGetInstanceProcAddr next_of_instance;
PFN_vkGetDeviceProcAddr next_of_device;

std::mutex mutex;
// Where byte 0 of each allocation is mapped. Never destroyed, since memory may be freed while the process exits.
auto& mappings = *new std::map<VkDeviceMemory, std::byte*>;

#define NEXT(name) reinterpret_cast<PFN_##name>(next_of_device(device, #name))

VkResult map_memory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                    VkMemoryMapFlags flags, void** data) {
  const std::scoped_lock lock(mutex);
  const VkResult result = NEXT(vkMapMemory)(device, memory, offset, size, flags, data);
  if (result == VK_SUCCESS) mappings[memory] = static_cast<std::byte*>(*data) - offset;
  return result;
}

void unmap_memory(VkDevice device, VkDeviceMemory memory) {
  const std::scoped_lock lock(mutex);
  mappings.erase(memory);
  NEXT(vkUnmapMemory)(device, memory);
}

void free_memory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* host) {
  const std::scoped_lock lock(mutex);
  mappings.erase(memory);
  NEXT(vkFreeMemory)(device, memory, host);
}

VkResult bind_buffer(VkDevice device, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset) {
  const std::scoped_lock lock(mutex);
  if (const auto mapping = mappings.find(memory); mapping != mappings.end()) {
    VkMemoryRequirements needs{};
    NEXT(vkGetBufferMemoryRequirements)(device, buffer, &needs);
    std::memset(mapping->second + offset, 0, needs.size);
  }
  return NEXT(vkBindBufferMemory)(device, buffer, memory, offset);
}

// The loader lists the layers in the create-info. This returns the entry for what is below, and moves the list on.
template <typename Info>
decltype(Info::u.pLayerInfo) next_layer(const void* chain, VkStructureType type) {
  auto* info = static_cast<Info*>(const_cast<void*>(chain));
  if (info->sType != type || info->function != VK_LAYER_LINK_INFO) return next_layer<Info>(info->pNext, type);
  return std::exchange(info->u.pLayerInfo, info->u.pLayerInfo->pNext);
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* host, VkInstance* instance) {
  const auto* next = next_layer<VkLayerInstanceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
  next_of_instance = next->pfnNextGetInstanceProcAddr;
  const VkResult result =
      reinterpret_cast<PFN_vkCreateInstance>(next_of_instance(nullptr, "vkCreateInstance"))(info, host, instance);
  if (result == VK_SUCCESS) the_instance = *instance;
  return result;
}

VkResult create_device(VkPhysicalDevice gpu, const VkDeviceCreateInfo* info, const VkAllocationCallbacks* host,
                       VkDevice* device) {
  const auto* next = next_layer<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  next_of_device = next->pfnNextGetDeviceProcAddr;
  return reinterpret_cast<PFN_vkCreateDevice>(next_of_instance(the_instance, "vkCreateDevice"))(gpu, info, host,
                                                                                                device);
}

#define INTERCEPT(function, with) \
  if (name == std::string_view(#function)) return reinterpret_cast<PFN_vkVoidFunction>(PFN_##function{with})

PFN_vkVoidFunction device_function(VkDevice device, const char* name) {
  INTERCEPT(vkGetDeviceProcAddr, device_function);
  INTERCEPT(vkMapMemory, map_memory);
  INTERCEPT(vkUnmapMemory, unmap_memory);
  INTERCEPT(vkFreeMemory, free_memory);
  INTERCEPT(vkBindBufferMemory, bind_buffer);
  return next_of_device(device, name);
}

PFN_vkVoidFunction instance_function(VkInstance instance, const char* name) {
  INTERCEPT(vkGetInstanceProcAddr, instance_function);
  INTERCEPT(vkCreateInstance, create_instance);
  INTERCEPT(vkCreateDevice, create_device);
  return next_of_instance != nullptr ? next_of_instance(instance, name) : nullptr;
}

}  // namespace

extern "C" VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* layer) {
  layer->loaderLayerInterfaceVersion = 2;
  layer->pfnGetInstanceProcAddr = instance_function;
  layer->pfnGetDeviceProcAddr = device_function;
  return VK_SUCCESS;
}
