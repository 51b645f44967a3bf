// Runs a model on the application's own Vulkan device, and prints its first output. The model has one float input,
// which the GPU fills with ones. That input never passes through the host.
#include <onnxruntime_cxx_api.h>
#include <pumice/pumice.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <functional>
#include <iostream>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

static void check(VkResult result) {
  if (result < VK_SUCCESS) throw std::runtime_error("Vulkan failed with " + std::to_string(result));
}

static void check(PumiceResult result) {
  if (result != PUMICE_OK) throw std::runtime_error(PumiceLastError());
}

// The application's side: a device that is lent to Pumice, and one buffer on it.
struct Renderer {
  Renderer() {
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo about{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    check(vkCreateInstance(&about, nullptr, &gpu.instance));
    uint32_t count = 1;
    check(vkEnumeratePhysicalDevices(gpu.instance, &count, &gpu.handle));

    PumiceRequirements* needs = nullptr;
    check(PumiceGetRequirements(&gpu, &needs));
    family = needs->queue_family;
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
    check(vkCreateDevice(gpu.handle, &info, nullptr, &device));
    vkGetDeviceQueue(device, family, 0, &queue);
    check(PumiceAttachDevice(&gpu, device, &info, family, queue, &device_id));
    PumiceReleaseRequirements(needs);
  }

  void make_buffer(VkDeviceSize bytes) {
    const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = bytes,
                                  .usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                                           VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    check(vkCreateBuffer(device, &info, nullptr, &buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    VkPhysicalDeviceMemoryProperties offered;
    vkGetPhysicalDeviceMemoryProperties(gpu.handle, &offered);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) ||
           !(offered.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT))
      ++type;

    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                          .pNext = &flags,
                                          .allocationSize = needs.size,
                                          .memoryTypeIndex = type};
    check(vkAllocateMemory(device, &allocation, nullptr, &memory));
    check(vkBindBufferMemory(device, buffer, memory, 0));
  }

  // It neither waits nor records a barrier: a run sees all that the queue was given before it.
  void draw() {
    const VkCommandPoolCreateInfo about{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .queueFamilyIndex = family};
    check(vkCreateCommandPool(device, &about, nullptr, &pool));
    const VkCommandBufferAllocateInfo one{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1};
    VkCommandBuffer commands = VK_NULL_HANDLE;
    check(vkAllocateCommandBuffers(device, &one, &commands));
    const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    check(vkBeginCommandBuffer(commands, &begin));
    vkCmdFillBuffer(commands, buffer, 0, VK_WHOLE_SIZE, std::bit_cast<uint32_t>(1.0F));
    check(vkEndCommandBuffer(commands));

    const VkSubmitInfo work{
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    check(PumiceLockQueue(device_id));
    const VkResult submitted = vkQueueSubmit(queue, 1, &work, VK_NULL_HANDLE);
    check(PumiceUnlockQueue(device_id));
    check(submitted);
  }

  void close() const {
    check(PumiceDetachDevice(device_id));
    check(vkDeviceWaitIdle(device));
    vkDestroyCommandPool(device, pool, nullptr);
    vkDestroyBuffer(device, buffer, nullptr);
    vkFreeMemory(device, memory, nullptr);
    vkDestroyDevice(device, nullptr);
    vkDestroyInstance(gpu.instance, nullptr);
  }

  PumicePhysicalDevice gpu{vkGetInstanceProcAddr};
  VkDevice device{};
  uint32_t family{};
  VkQueue queue{};
  uint32_t device_id{};
  VkBuffer buffer{};
  VkDeviceMemory memory{};
  VkCommandPool pool{};
};

static Ort::ConstEpDevice device_numbered(const Ort::Env& env, uint32_t device_id) {
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (device.EpName() != std::string(PUMICE_EP_NAME)) continue;
    if (device.EpOptions().GetValue("device_id") == std::to_string(device_id)) return device;
  }
  throw std::runtime_error("ONNX Runtime does not list the device");
}

static void run(Renderer& renderer, const std::filesystem::path& model) {
  Ort::Env env;
  env.RegisterExecutionProviderLibrary(PUMICE_EP_NAME, PumiceLibraryPath());
  const Ort::ConstEpDevice device = device_numbered(env, renderer.device_id);
  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(env, {device}, Ort::KeyValuePairs());
  Ort::Session session(env, model.c_str(), options);

  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  std::ranges::replace(shape, -1, 1);  // A free dimension.
  const size_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  const VkDeviceSize bytes = (count * sizeof(float) + 15) / 16 * 16;
  renderer.make_buffer(bytes);
  void* data = nullptr;
  check(PumiceWrapBuffer(renderer.device_id, renderer.buffer, bytes, &data));
  const auto input = Ort::Value::CreateTensor(device.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT),
                                              static_cast<float*>(data), count, shape.data(), shape.size());

  Ort::IoBinding binding(session);
  binding.BindInput(session.GetInputNames().at(0).c_str(), input);
  binding.BindOutput(session.GetOutputNames().at(0).c_str(),
                     Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault));
  renderer.draw();
  session.Run(Ort::RunOptions(), binding);
  check(PumiceUnwrapBuffer(data));

  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  const size_t results = outputs[0].GetTensorTypeAndShapeInfo().GetElementCount();
  for (const float value : std::span(outputs[0].GetTensorData<float>(), results)) std::cout << value << '\n';
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: own_device MODEL.onnx");
  Renderer renderer;
  run(renderer, argv[1]);
  renderer.close();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
