#include "ir/data_type.h"

#include <array>

namespace pumice::ir {
namespace {

struct Facts {
  std::string_view name;
  int bytes;
  int onnx_number;
};

// In the order of the enumeration.
constexpr auto kFacts = std::to_array<Facts>({
    {"bool", 1, 9},
    {"int8", 1, 3},
    {"uint8", 1, 2},
    {"int16", 2, 5},
    {"uint16", 2, 4},
    {"int32", 4, 6},
    {"uint32", 4, 12},
    {"int64", 8, 7},
    {"uint64", 8, 13},
    {"float16", 2, 10},
    {"float32", 4, 1},
    {"float64", 8, 11},
});

const Facts& facts(DataType type) { return kFacts[static_cast<size_t>(type)]; }

}  // namespace

int byte_size(DataType type) { return facts(type).bytes; }
std::string_view name_of(DataType type) { return facts(type).name; }
int to_onnx_type(DataType type) { return facts(type).onnx_number; }

std::optional<DataType> from_onnx_type(int64_t number) {
  for (size_t i = 0; i < kFacts.size(); ++i) {
    if (kFacts[i].onnx_number == number) return static_cast<DataType>(i);
  }
  return std::nullopt;
}

}  // namespace pumice::ir
