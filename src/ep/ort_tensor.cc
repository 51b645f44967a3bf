#include "ep/ort_tensor.h"

#include "base/error.h"
#include "ep/allocator.h"

namespace pumice::ep {

TensorHeader header_of(const OrtValue* tensor) {
  ONNXTensorElementDataType type{};
  const int64_t* sizes = nullptr;
  const auto rank = get<size_t>(api().GetTensorElementTypeAndShapeDataReference, tensor, &type, &sizes);
  return {type, {sizes, rank}};
}

std::optional<ir::DataType> data_type_of(ONNXTensorElementDataType type) {
  // ORT numbers the types as ONNX does up to 23. It took up the next three in another order, so later ones are unknown.
  switch (const int number = type) {
    case 24: return ir::from_onnx_type(25);  // uint2
    case 25: return ir::from_onnx_type(26);  // int2
    case 26: return ir::from_onnx_type(24);  // float8e8m0
    default: return number < 24 ? ir::from_onnx_type(number) : std::nullopt;
  }
}

size_t byte_size_of(const OrtValue* tensor) { return get<size_t>(api().GetTensorSizeInBytes, tensor); }

bool is_host(const OrtMemoryDevice* memory) {
  return ep_api().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU ||
         ep_api().MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

bool is_on_host(const OrtValue* tensor) { return is_host(ep_api().Value_GetMemoryDevice(tensor)); }

std::span<const std::byte> host_bytes_of(const OrtValue* tensor) {
  return {static_cast<const std::byte*>(get<const void*>(api().GetTensorData, tensor)), byte_size_of(tensor)};
}

std::span<std::byte> writable_host_bytes_of(OrtValue* tensor) {
  return {static_cast<std::byte*>(get<void*>(api().GetTensorMutableData, tensor)), byte_size_of(tensor)};
}

runtime::Handle handle_of(const OrtValue* tensor) {
  const size_t bytes = byte_size_of(tensor);
  if (bytes == 0) return runtime::kNoHandle;
  const void* data = get<const void*>(api().GetTensorData, tensor);
  if (data == nullptr) fail_for_null_tensor(bytes);
  const auto handle = reinterpret_cast<runtime::Handle>(data);
  if (handle < runtime::TensorHeap::kFirstHandle) {
    const auto* memory = get<const OrtMemoryInfo*>(api().GetTensorMemoryInfo, tensor);
    reject(
        "{:#x}, in the memory '{}', is not a tensor on one of Pumice's GPUs. The WebGPU provider's tensors clash with "
        "Pumice's, as both have the device type GPU and the vendor 0: ONNX Runtime takes them all for those of the "
        "library that was registered first",
        handle, get<const char*>(api().MemoryInfoGetName, memory));
  }
  return handle;
}

}  // namespace pumice::ep
