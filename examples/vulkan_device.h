// What a renderer already has: a Vulkan device with one queue, its buffers and its command buffers. Only the lines that
// name Pumice are special.
#pragma once

#include <pumice/pumice.h>

#include <stdexcept>
#include <string>
#include <vector>

inline void check(VkResult result) {
  if (result < VK_SUCCESS) throw std::runtime_error("Vulkan failed with " + std::to_string(result));
}

inline void check(PumiceResult result) {
  if (result != PUMICE_OK) throw std::runtime_error(PumiceLastError());
}

struct Buffer {
  VkBuffer handle{};
  VkDeviceSize size{};
  VkDeviceMemory memory{};
  char* mapped{};  // Null unless the host can see it.
};

struct Commands {
  VkCommandBuffer handle{};
  VkFence finished{};
};

// It owns all that it makes. Pumice's objects must be released before it is.
class Device {
 public:
  Device() {
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo about{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    check(vkCreateInstance(&about, nullptr, &gpu_.instance));
    uint32_t count = 1;
    check(vkEnumeratePhysicalDevices(gpu_.instance, &count, &gpu_.handle));

    PumiceRequirements* needs = nullptr;
    check(PumiceGetRequirements(&gpu_, &needs));
    const uint32_t family = needs->queue_family;
    const float priority = 1;
    const VkDeviceQueueCreateInfo one_queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                            .queueFamilyIndex = family,
                                            .queueCount = 1,
                                            .pQueuePriorities = &priority};
    const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = needs->features,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &one_queue,
                                  .enabledExtensionCount = needs->extension_count,
                                  .ppEnabledExtensionNames = needs->extensions};
    check(vkCreateDevice(gpu_.handle, &info, nullptr, &device_));
    vkGetDeviceQueue(device_, family, 0, &queue_);
    check(PumiceAttachDevice(&gpu_, device_, &info, family, queue_, &id_));
    PumiceReleaseRequirements(needs);

    const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                       .queueFamilyIndex = family};
    check(vkCreateCommandPool(device_, &pool, nullptr, &pool_));
  }

  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  ~Device() {
    vkDeviceWaitIdle(device_);
    if (PumiceDetachDevice(id_) != PUMICE_OK) return;
    vkDestroyCommandPool(device_, pool_, nullptr);
    for (VkFence fence : fences_) vkDestroyFence(device_, fence, nullptr);
    for (const Buffer& buffer : buffers_) {
      vkDestroyBuffer(device_, buffer.handle, nullptr);
      vkFreeMemory(device_, buffer.memory, nullptr);
    }
    vkDestroyDevice(device_, nullptr);
    vkDestroyInstance(gpu_.instance, nullptr);
  }

  // Pumice's device_id for it.
  uint32_t id() const { return id_; }

  Buffer make_buffer(VkDeviceSize bytes, VkMemoryPropertyFlags properties = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) {
    Buffer& buffer = buffers_.emplace_back(Buffer{.size = bytes});
    const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = bytes,
                                  .usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                                           VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    check(vkCreateBuffer(device_, &info, nullptr, &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device_, buffer.handle, &needs);
    VkPhysicalDeviceMemoryProperties offered;
    vkGetPhysicalDeviceMemoryProperties(gpu_.handle, &offered);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (offered.memoryTypes[type].propertyFlags & properties) != properties)
      ++type;

    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                          .pNext = &flags,
                                          .allocationSize = needs.size,
                                          .memoryTypeIndex = type};
    check(vkAllocateMemory(device_, &allocation, nullptr, &buffer.memory));
    check(vkBindBufferMemory(device_, buffer.handle, buffer.memory, 0));
    if (properties & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT)
      check(vkMapMemory(device_, buffer.memory, 0, bytes, 0, reinterpret_cast<void**>(&buffer.mapped)));
    return buffer;
  }

  Commands make_commands() {
    Commands commands;
    const VkCommandBufferAllocateInfo one{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
    check(vkAllocateCommandBuffers(device_, &one, &commands.handle));
    const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    check(vkCreateFence(device_, &fence, nullptr, &commands.finished));
    fences_.push_back(commands.finished);
    return commands;
  }

  static void begin(const Commands& commands) {
    const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    check(vkBeginCommandBuffer(commands.handle, &info));
  }

  void submit(const Commands& commands) const {
    check(vkEndCommandBuffer(commands.handle));
    const VkSubmitInfo work{
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands.handle};
    check(PumiceLockQueue(id_));
    const VkResult submitted = vkQueueSubmit(queue_, 1, &work, commands.finished);
    check(PumiceUnlockQueue(id_));
    check(submitted);
  }

  void wait(const Commands& commands) const {
    check(vkWaitForFences(device_, 1, &commands.finished, VK_TRUE, UINT64_MAX));
    check(vkResetFences(device_, 1, &commands.finished));
  }

 private:
  PumicePhysicalDevice gpu_{vkGetInstanceProcAddr};
  VkDevice device_{};
  VkQueue queue_{};
  uint32_t id_{};
  VkCommandPool pool_{};
  std::vector<Buffer> buffers_;
  std::vector<VkFence> fences_;
};
