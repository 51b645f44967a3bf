// The C API, as an application with its own device uses it. MODEL names a model of y = 2 * x + 1, for float[n].
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnxruntime_cxx_api.h>
#include <pumice/pumice.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

using testing::Each;
using testing::HasSubstr;

constexpr int64_t kCount = 64;
constexpr VkDeviceSize kBytes = kCount * sizeof(float);

#define EXPECT_OK(call) EXPECT_EQ(call, PUMICE_OK) << PumiceLastError()
#define EXPECT_REFUSED(call, result, text) \
  EXPECT_EQ(call, result);                 \
  EXPECT_THAT(PumiceLastError(), HasSubstr(text))

Ort::Env& env() {
  static Ort::Env& once = []() -> Ort::Env& {
    static Ort::Env created;
    created.RegisterExecutionProviderLibrary(PUMICE_EP_NAME, PumiceLibraryPath());
    return created;
  }();
  return once;
}

Ort::ConstEpDevice ep_device(uint32_t id) {
  std::vector<Ort::ConstEpDevice> devices = env().GetEpDevices();
  std::erase_if(devices, [](const auto& device) { return device.EpName() != std::string(PUMICE_EP_NAME); });
  return devices.at(id);
}

Ort::Session open_model(uint32_t id, const char* precision = "fp32") {
  Ort::SessionOptions options;
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  options.AppendExecutionProvider_V2(env(), {ep_device(id)}, Ort::KeyValuePairs({{"precision", precision}}));
  return {env(), std::filesystem::path(std::getenv("MODEL")).c_str(), options};
}

void run(Ort::Session& session, const Ort::Value& x, Ort::Value& y) {
  const char* const names[] = {"x", "y"};
  session.Run(Ort::RunOptions(), &names[0], &x, 1, &names[1], &y, 1);
}

Ort::Value on_host(float value) {
  auto tensor = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), &kCount, 1);
  std::fill_n(tensor.GetTensorMutableData<float>(), kCount, value);
  return tensor;
}

void copy(const Ort::Value& from, Ort::Value& to) {
  const OrtValue* source = from;
  OrtValue* target = to;
  Ort::ThrowOnError(Ort::GetApi().CopyTensors(env(), &source, &target, nullptr, 1));
}

std::vector<float> download(const Ort::Value& tensor) {
  Ort::Value host = on_host(0);
  copy(tensor, host);
  return {host.GetTensorData<float>(), host.GetTensorData<float>() + kCount};
}

std::vector<float> result_of(Ort::Session& session, const Ort::Value& x) {
  Ort::Value y = on_host(0);
  run(session, x, y);
  return {y.GetTensorData<float>(), y.GetTensorData<float>() + kCount};
}

int64_t counter(const char* name) {
  int64_t value = -1;
  EXPECT_OK(PumiceGetCounter(name, &value));
  return value;
}

// Has an instance. A test opens the device, with one mapped buffer that has room for two tensors.
class Application : public testing::Test {
 protected:
  Application() {
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    vkCreateInstance(&info, nullptr, &gpu.instance);
    uint32_t count = 1;
    vkEnumeratePhysicalDevices(gpu.instance, &count, &gpu.handle);
    EXPECT_OK(PumiceGetRequirements(&gpu, &needs));
    one_queue.queueFamilyIndex = needs->queue_family;
    device_info.pNext = needs->features;
    device_info.enabledExtensionCount = needs->extension_count;
    device_info.ppEnabledExtensionNames = needs->extensions;
  }

  // The validation layer stops the process if Pumice has left anything on the device.
  ~Application() override {
    if (is_attached) {
      EXPECT_OK(PumiceDetachDevice(id));
    }
    vkDeviceWaitIdle(device);
    vkDestroyCommandPool(device, pool, nullptr);
    vkDestroyBuffer(device, buffer, nullptr);
    vkFreeMemory(device, memory, nullptr);
    vkDestroyDevice(device, nullptr);
    PumiceReleaseRequirements(needs);
    vkDestroyInstance(gpu.instance, nullptr);
  }

  void open_device() {
    vkCreateDevice(gpu.handle, &device_info, nullptr, &device);
    vkGetDeviceQueue(device, needs->queue_family, 0, &queue);
  }

  PumiceResult attach() {
    const PumiceResult result = PumiceAttachDevice(&gpu, device, &device_info, needs->queue_family, queue, &id);
    is_attached |= result == PUMICE_OK;
    return result;
  }

  void open_and_attach() {
    open_device();
    EXPECT_OK(attach());
    const VkCommandPoolCreateInfo pool_info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                            .queueFamilyIndex = needs->queue_family};
    vkCreateCommandPool(device, &pool_info, nullptr, &pool);

    const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = 2 * kBytes,
                                  .usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                                           VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    vkCreateBuffer(device, &info, nullptr, &buffer);
    VkPhysicalDeviceMemoryProperties offered;
    vkGetPhysicalDeviceMemoryProperties(gpu.handle, &offered);
    const auto* type = std::ranges::find_if(offered.memoryTypes, [](const VkMemoryType& t) {
      return (t.propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0;
    });
    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                          .pNext = &flags,
                                          .allocationSize = 65536,
                                          .memoryTypeIndex = static_cast<uint32_t>(type - offered.memoryTypes)};
    vkAllocateMemory(device, &allocation, nullptr, &memory);
    vkBindBufferMemory(device, buffer, memory, 0);
    vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&mapped));
  }

  // Does not wait.
  template <typename Record>
  void submit(const Record& record) {
    const VkCommandBufferAllocateInfo one{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1};
    VkCommandBuffer commands = VK_NULL_HANDLE;
    vkAllocateCommandBuffers(device, &one, &commands);
    const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    vkBeginCommandBuffer(commands, &begin);
    record(commands);
    vkEndCommandBuffer(commands);
    const VkSubmitInfo work{
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    EXPECT_OK(PumiceLockQueue(id));
    vkQueueSubmit(queue, 1, &work, VK_NULL_HANDLE);
    EXPECT_OK(PumiceUnlockQueue(id));
  }

  void fill(VkBuffer target, VkDeviceSize offset, float value) {
    submit([&](VkCommandBuffer commands) {
      vkCmdFillBuffer(commands, target, offset, kBytes, std::bit_cast<uint32_t>(value));
    });
  }

  float* wrap() {
    void* data = nullptr;
    EXPECT_OK(PumiceWrapBuffer(id, buffer, 2 * kBytes, &data));
    return static_cast<float*>(data);
  }

  Ort::Value tensor_at(float* data) const {
    return Ort::Value::CreateTensor(ep_device(id).GetMemoryInfo(OrtDeviceMemoryType_DEFAULT), data, kCount, &kCount, 1);
  }

  PumicePhysicalDevice gpu{vkGetInstanceProcAddr};
  PumiceRequirements* needs = nullptr;
  const float priority = 1;
  VkDeviceQueueCreateInfo one_queue{
      .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &priority};
  VkDeviceCreateInfo device_info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &one_queue};
  VkDevice device{};
  VkQueue queue{};
  uint32_t id = 0;
  bool is_attached = false;
  VkCommandPool pool{};
  VkBuffer buffer{};
  VkDeviceMemory memory{};
  float* mapped = nullptr;
};

TEST(CApi, VersionAndCounters) {
  EXPECT_EQ(PumiceApiVersion(), PUMICE_API_VERSION);
  Ort::Session session = open_model(0);
  const int64_t before = counter("submits");
  EXPECT_THAT(result_of(session, on_host(1)), Each(3));
  EXPECT_GT(counter("submits"), before);
  int64_t value = 0;
  EXPECT_REFUSED(PumiceGetCounter("submit", &value), PUMICE_INVALID_ARGUMENT, "submits, waits");
  EXPECT_REFUSED(PumiceGetCounter("submits", nullptr), PUMICE_INVALID_ARGUMENT, "value is null");
}

TEST(CApi, NeedsAnAttachedDevice) {
  VkBuffer buffer{};
  VkDeviceSize offset = 0;
  EXPECT_REFUSED(PumiceDetachDevice(0), PUMICE_INVALID_ARGUMENT, "no device is attached");
  EXPECT_REFUSED(PumiceLockQueue(7), PUMICE_INVALID_ARGUMENT, "no device is attached");
  EXPECT_REFUSED(PumiceGetTensorBuffer(&offset, &buffer, &offset), PUMICE_INVALID_ARGUMENT, "is not a tensor");
  EXPECT_REFUSED(PumiceGetRequirements(nullptr, nullptr), PUMICE_INVALID_ARGUMENT, "is null");
}

TEST_F(Application, RunsBetweenItsOwnBuffersWithNoStaging) {
  open_and_attach();
  Ort::Session session = open_model(id);
  float* data = wrap();
  Ort::Value x = tensor_at(data);
  Ort::Value y = tensor_at(data + kCount);
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    fill(buffer, 0, value);
    run(session, x, y);
    EXPECT_THAT(std::span(mapped + kCount, kCount), Each(2 * value + 1));
    EXPECT_LT(counter("staging_bytes"), kBytes);
  }
  run(session, y, y);
  EXPECT_THAT(download(y), Each(15));
  EXPECT_OK(PumiceUnwrapBuffer(data));
}

TEST_F(Application, NeverMeetsAStaleCopyOfAWrappedBuffer) {
  open_and_attach();
  Ort::Session session = open_model(id);
  float* data = wrap();
  Ort::Value x = tensor_at(data);
  Ort::Value y = tensor_at(data + kCount);
  copy(on_host(4), x);
  EXPECT_THAT(std::span(mapped, kCount), Each(4));
  for (int i = 0; i < 2; ++i) {
    run(session, x, y);
    fill(buffer, kBytes, -1);
    EXPECT_THAT(download(y), Each(-1));
  }
  EXPECT_OK(PumiceUnwrapBuffer(data));
}

TEST_F(Application, ReadsAndWritesATensorThatOnnxRuntimeAllocated) {
  open_and_attach();
  Ort::Session session = open_model(id);
  Ort::Allocator allocator(session, ep_device(id).GetMemoryInfo(OrtDeviceMemoryType_DEFAULT));
  Ort::Value x = Ort::Value::CreateTensor<float>(allocator, &kCount, 1);
  copy(on_host(5), x);  // This only stages the bytes.

  VkBuffer behind{};
  VkDeviceSize offset = 1;
  EXPECT_OK(PumiceGetTensorBuffer(x.GetTensorRawData(), &behind, &offset));
  const VkBufferCopy range{.srcOffset = offset, .size = kBytes};
  submit([&](VkCommandBuffer commands) { vkCmdCopyBuffer(commands, behind, buffer, 1, &range); });
  EXPECT_THAT(result_of(session, x), Each(11));
  EXPECT_THAT(std::span(mapped, kCount), Each(5));

  fill(behind, offset, 6);
  EXPECT_THAT(result_of(session, x), Each(13));
  EXPECT_THAT(download(x), Each(6));
  EXPECT_REFUSED(PumiceUnwrapBuffer(x.GetTensorMutableRawData()), PUMICE_INVALID_ARGUMENT, "wrapped buffer");
}

TEST_F(Application, SharesItsQueueWithRunsOnOtherThreads) {
  open_and_attach();
  Ort::Session session = open_model(id);
  const std::jthread runner([&] {
    for (int i = 0; i < 100; ++i) EXPECT_THAT(result_of(session, on_host(i)), Each(2 * i + 1));
  });
  for (int i = 0; i < 100; ++i) submit([](VkCommandBuffer) {});
  EXPECT_REFUSED(PumiceUnlockQueue(id), PUMICE_INVALID_ARGUMENT, "has not locked");
}

TEST_F(Application, MayEnableOnlyTheLeast) {
  VkPhysicalDeviceBufferDeviceAddressFeatures addresses{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES, .bufferDeviceAddress = VK_TRUE};
  const VkPhysicalDeviceFeatures core{.shaderInt64 = VK_TRUE};
  device_info.pNext = &addresses;
  device_info.pEnabledFeatures = &core;
  device_info.enabledExtensionCount = 0;
  open_and_attach();
  Ort::Session session = open_model(id);
  EXPECT_THAT(result_of(session, on_host(2)), Each(5));
  EXPECT_THAT([&] { open_model(id, "fp16"); }, testing::ThrowsMessage<Ort::Exception>(HasSubstr("16-bit floats")));
}

TEST_F(Application, IsToldWhichFeatureItLeftOut) {
  needs->features->features.shaderInt64 = VK_FALSE;
  open_device();
  EXPECT_REFUSED(attach(), PUMICE_UNSUPPORTED, "shaderInt64");
}

TEST_F(Application, CannotSwapADeviceThatIsInUse) {
  open_device();
  {
    const Ort::Session on_pumices_own = open_model(0);
    EXPECT_REFUSED(attach(), PUMICE_INVALID_ARGUMENT, "in use");
  }
  EXPECT_OK(attach());
  EXPECT_REFUSED(attach(), PUMICE_INVALID_ARGUMENT, "already");
  const Ort::Session session = open_model(id);
  EXPECT_REFUSED(PumiceDetachDevice(id), PUMICE_INVALID_ARGUMENT, "in use");
}

TEST_F(Application, WrapsABufferOnceAndWithinItsSize) {
  open_and_attach();
  Ort::Session session = open_model(id);
  void* again = nullptr;
  EXPECT_REFUSED(PumiceWrapBuffer(id, buffer, 20, &again), PUMICE_INVALID_ARGUMENT, "multiple of 16");
  float* data = wrap();
  EXPECT_REFUSED(PumiceWrapBuffer(id, buffer, kBytes, &again), PUMICE_INVALID_ARGUMENT, "already");
  const auto fails_with = [](const char* text) { return testing::ThrowsMessage<Ort::Exception>(HasSubstr(text)); };
  EXPECT_THAT([&] { result_of(session, tensor_at(data + kCount + 4)); }, fails_with("do not fit"));
  EXPECT_THAT([&] { result_of(session, tensor_at(data + 1)); }, fails_with("aligned to 16"));
  EXPECT_OK(PumiceUnwrapBuffer(data));
  EXPECT_THAT([&] { result_of(session, tensor_at(data)); }, fails_with("is not a tensor"));
}

}  // namespace
