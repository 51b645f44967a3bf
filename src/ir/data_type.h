// The element types of tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace pumice::ir {

enum class DataType : uint8_t {
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
};

int byte_size(DataType type);
std::string_view name_of(DataType type);

constexpr bool is_float(DataType type) { return type >= DataType::kFloat16; }
constexpr bool is_integer(DataType type) { return type != DataType::kBool && !is_float(type); }
constexpr bool is_unsigned(DataType type) {
  using enum DataType;
  return type == kUint8 || type == kUint16 || type == kUint32 || type == kUint64;
}

// The type that expressions over such a tensor have: halves are evaluated in fp32.
constexpr DataType evaluated_as(DataType type) { return type == DataType::kFloat16 ? DataType::kFloat32 : type; }

// ONNX's TensorProto.DataType numbers, which ORT shares. Nothing for a type that Pumice lacks.
std::optional<DataType> from_onnx_type(int64_t number);
int to_onnx_type(DataType type);

}  // namespace pumice::ir
