// Runs a model on Pumice, and prints its first output. The model has one float input, which gets 0, 1, 2...
#include <onnxruntime_cxx_api.h>
#include <pumice/pumice.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <iostream>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

static Ort::ConstEpDevice fastest_device(const Ort::Env& env) {
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (device.EpName() == std::string(PUMICE_EP_NAME)) return device;
  }
  throw std::runtime_error("Pumice found no GPU");
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: inference MODEL.onnx");

  Ort::Env env;
  env.RegisterExecutionProviderLibrary(PUMICE_EP_NAME, PumiceLibraryPath());
  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(env, {fastest_device(env)}, Ort::KeyValuePairs({{"precision", "fp32"}}));
  Ort::Session session(env, std::filesystem::path(argv[1]).c_str(), options);

  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  std::ranges::replace(shape, -1, 1);  // A free dimension.
  std::vector<float> values(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  std::iota(values.begin(), values.end(), 0.0F);
  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const auto input = Ort::Value::CreateTensor(host, values.data(), values.size(), shape.data(), shape.size());

  Ort::IoBinding binding(session);
  binding.BindInput(session.GetInputNames().at(0).c_str(), input);
  binding.BindOutput(session.GetOutputNames().at(0).c_str(), host);
  session.Run(Ort::RunOptions(), binding);

  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  const size_t count = outputs[0].GetTensorTypeAndShapeInfo().GetElementCount();
  for (const float value : std::span(outputs[0].GetTensorData<float>(), count)) std::cout << value << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
