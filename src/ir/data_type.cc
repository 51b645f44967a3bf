#include "ir/data_type.h"

#include <array>

namespace pumice::ir {
namespace {

struct Facts {
  std::string_view name;
  int bits;
  int onnx_number;
};

// In the order of the enumeration.
constexpr auto kFacts = std::to_array<Facts>({
    {"bool", 8, 9},          {"int2", 2, 26},
    {"uint2", 2, 25},        {"int4", 4, 22},
    {"uint4", 4, 21},        {"int8", 8, 3},
    {"uint8", 8, 2},         {"int16", 16, 5},
    {"uint16", 16, 4},       {"int32", 32, 6},
    {"uint32", 32, 12},      {"int64", 64, 7},
    {"uint64", 64, 13},      {"float4e2m1", 4, 23},
    {"float8e4m3fn", 8, 17}, {"float8e4m3fnuz", 8, 18},
    {"float8e5m2", 8, 19},   {"float8e5m2fnuz", 8, 20},
    {"float8e8m0", 8, 24},   {"bfloat16", 16, 16},
    {"float16", 16, 10},     {"float32", 32, 1},
    {"float64", 64, 11},
});
static_assert(kFacts.size() == kDataTypes);

const Facts& facts(DataType type) { return kFacts[static_cast<size_t>(type)]; }

}  // namespace

int bit_size(DataType type) { return facts(type).bits; }
int byte_size(DataType type) { return (bit_size(type) + 7) / 8; }
std::string_view name_of(DataType type) { return facts(type).name; }
int to_onnx_type(DataType type) { return facts(type).onnx_number; }

int64_t byte_count(DataType type, std::span<const int64_t> shape) {
  int64_t bits = bit_size(type);
  for (const int64_t size : shape) bits *= size;
  return (bits + 7) / 8;
}

DataType unsigned_like(DataType type) {
  using enum DataType;
  const int bytes = byte_size(type);
  return bytes == 1 ? kUint8 : bytes == 2 ? kUint16 : bytes == 4 ? kUint32 : kUint64;
}

std::optional<DataType> from_onnx_type(int64_t number) {
  for (size_t i = 0; i < kFacts.size(); ++i) {
    if (kFacts[i].onnx_number == number) return static_cast<DataType>(i);
  }
  return std::nullopt;
}

}  // namespace pumice::ir
