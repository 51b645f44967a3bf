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

#include "vulkan_device.h"

// It neither waits nor records a barrier: a run sees all that the queue was given before it.
static void draw(Device& renderer, const Buffer& buffer) {
  const Commands commands = renderer.make_commands();
  Device::begin(commands);
  vkCmdFillBuffer(commands.handle, buffer.handle, 0, VK_WHOLE_SIZE, std::bit_cast<uint32_t>(1.0F));
  renderer.submit(commands);
}

static Ort::ConstEpDevice device_numbered(const Ort::Env& env, uint32_t device_id) {
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (device.EpName() != std::string(PUMICE_EP_NAME)) continue;
    if (device.EpOptions().GetValue("device_id") == std::to_string(device_id)) return device;
  }
  throw std::runtime_error("ONNX Runtime does not list the device");
}

static void run(Device& renderer, const std::filesystem::path& model) {
  Ort::Env env;
  env.RegisterExecutionProviderLibrary(PUMICE_EP_NAME, PumiceLibraryPath());
  const Ort::ConstEpDevice device = device_numbered(env, renderer.id());
  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(env, {device}, Ort::KeyValuePairs());
  Ort::Session session(env, model.c_str(), options);

  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  std::ranges::replace(shape, -1, 1);  // A free dimension.
  const size_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  const VkDeviceSize bytes = (count * sizeof(float) + 15) / 16 * 16;
  const Buffer buffer = renderer.make_buffer(bytes);
  void* data = nullptr;
  check(PumiceWrapBuffer(renderer.id(), buffer.handle, bytes, &data));
  const auto input = Ort::Value::CreateTensor(device.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT),
                                              static_cast<float*>(data), count, shape.data(), shape.size());

  Ort::IoBinding binding(session);
  binding.BindInput(session.GetInputNames().at(0).c_str(), input);
  binding.BindOutput(session.GetOutputNames().at(0).c_str(),
                     Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault));
  draw(renderer, buffer);
  session.Run(Ort::RunOptions(), binding);
  check(PumiceUnwrapBuffer(data));

  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  const size_t results = outputs[0].GetTensorTypeAndShapeInfo().GetElementCount();
  for (const float value : std::span(outputs[0].GetTensorData<float>(), results)) std::cout << value << '\n';
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: own_device MODEL.onnx");
  Device renderer;
  run(renderer, argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
