// Reads ORT's tensors. Nothing here allocates, since it is on the path of every run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ep/ort.h"
#include "ir/data_type.h"
#include "runtime/memory/handle.h"

namespace pumice::ep {

struct TensorHeader {
  ONNXTensorElementDataType type;
  std::span<const int64_t> shape;  // Lives as long as the tensor.
};
TensorHeader header_of(const OrtValue* tensor);

// Nothing if Pumice lacks it.
std::optional<ir::DataType> data_type_of(ONNXTensorElementDataType type);

size_t byte_size_of(const OrtValue* tensor);

bool is_host(const OrtMemoryDevice* memory);
bool is_on_host(const OrtValue* tensor);

std::span<const std::byte> host_bytes_of(const OrtValue* tensor);
std::span<std::byte> writable_host_bytes_of(OrtValue* tensor);

// For a tensor on the device. kNoHandle if it is empty.
runtime::Handle handle_of(const OrtValue* tensor);

}  // namespace pumice::ep
