// The operators that Pumice has. Each family's file ends in its rows.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/call.h"

namespace pumice::ops {

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<DataType> types) {
    for (const DataType type : types) bits_ |= 1U << static_cast<int>(type);
  }
  constexpr bool contains(DataType type) const { return (bits_ >> static_cast<int>(type) & 1U) != 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint32_t bits_ = 0;
};

constexpr TypeSet kBools{DataType::kBool};
constexpr TypeSet kFloats{DataType::kBfloat16, DataType::kFloat16, DataType::kFloat32, DataType::kFloat64};
constexpr TypeSet kIntegers{DataType::kInt8,  DataType::kUint8,  DataType::kInt16, DataType::kUint16,
                            DataType::kInt32, DataType::kUint32, DataType::kInt64, DataType::kUint64};
constexpr TypeSet kNumbers = kFloats | kIntegers;
// Operators move, cast and dequantise these, but do no arithmetic on them.
constexpr TypeSet kCodes{DataType::kInt2,         DataType::kUint2,      DataType::kInt4,         DataType::kUint4,
                         DataType::kFloat4E2M1,   DataType::kFloat8E4M3, DataType::kFloat8E4M3Uz, DataType::kFloat8E5M2,
                         DataType::kFloat8E5M2Uz, DataType::kFloat8E8M0};
constexpr TypeSet kAnyType = kNumbers | kBools | kCodes;

// The newest opset whose changes the lowerings know.
constexpr int kNewestOpset = 28;
constexpr std::string_view kMicrosoftDomain = "com.microsoft";
// The domain of the pieces that lowerings split an operator into. No model can name it.
constexpr std::string_view kInternalDomain = "\npumice";

using Lowering = std::function<Outputs(Call&)>;

struct Operator {
  std::string_view name;
  int since = 1;  // Its version in opset 7, or else its first.
  TypeSet types;  // Of its first input.
  Lowering lower;
  // The reason to decline a node that the fields above allow.
  std::optional<std::string> (*objection)(const Node&) = nullptr;
  std::string_view domain;
};
using Operators = std::vector<Operator>;

// By domain and then by name.
std::vector<const Operator*> all_operators();
const Operator* find_operator(std::string_view domain, std::string_view name);

Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators bitwise_operators();
Operators block_quantized_operators();
Operators cast_operators();
Operators compaction_operators();
Operators control_flow_operators();
Operators convolution_operators();
Operators einsum_operators();
Operators fourier_operators();
Operators fused_operators();
Operators gather_operators();
Operators generator_operators();
Operators group_query_operators();
Operators image_operators();
Operators linear_algebra_operators();
Operators linear_attention_operators();
Operators local_normalization_operators();
Operators loss_operators();
Operators matmul_operators();
Operators multi_head_operators();
Operators normalization_operators();
Operators padding_operators();
Operators pooling_operators();
Operators quantize_operators();
Operators quantized_layer_operators();
Operators quantized_product_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators region_operators();
Operators reshape_operators();
Operators resize_operators();
Operators rotary_operators();
Operators sampling_operators();
Operators scan_operators();
Operators scatter_operators();
Operators slicing_operators();
Operators sorting_operators();
Operators spectrum_operators();
Operators suppression_operators();
Operators text_operators();
Operators transformer_operators();
Operators trigonometry_operators();
Operators unique_operators();

}  // namespace pumice::ops
