// The element types of tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace pumice::ir {

enum class DataType : uint8_t {
  kBool,
  kInt2,
  kUint2,
  kInt4,
  kUint4,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat4E2M1,
  kFloat8E4M3,
  kFloat8E4M3Uz,
  kFloat8E5M2,
  kFloat8E5M2Uz,
  kFloat8E8M0,
  kBfloat16,
  kFloat16,
  kFloat32,
  kFloat64,
};
constexpr int kDataTypes = static_cast<int>(DataType::kFloat64) + 1;

std::string_view name_of(DataType type);
int bit_size(DataType type);
// Rounded up: elements of 2 or 4 bits share a byte, the first in its low bits.
int byte_size(DataType type);
int64_t byte_count(DataType type, std::span<const int64_t> shape);

constexpr bool is_float(DataType type) { return type >= DataType::kFloat4E2M1; }
constexpr bool is_integer(DataType type) { return type != DataType::kBool && !is_float(type); }
constexpr bool is_unsigned(DataType type) { return is_integer(type) && static_cast<int>(type) % 2 == 0; }
// The unsigned integer that is as large as an element, and at least a byte.
DataType unsigned_like(DataType type);

// The type that expressions over such a tensor have: narrow floats are evaluated in fp32, and parts of bytes as bytes.
constexpr DataType evaluated_as(DataType type) {
  if (is_float(type)) return type == DataType::kFloat64 ? type : DataType::kFloat32;
  if (is_integer(type) && type < DataType::kInt8) return is_unsigned(type) ? DataType::kUint8 : DataType::kInt8;
  return type;
}

// Whether shaders lack the type, and reach its elements through ir/codes.h.
constexpr bool is_coded(DataType type) { return evaluated_as(type) != type && type != DataType::kFloat16; }

// ONNX's TensorProto.DataType numbers, which ORT shares. Nothing for a type that Pumice lacks.
std::optional<DataType> from_onnx_type(int64_t number);
int to_onnx_type(DataType type);

}  // namespace pumice::ir
