// An operator's row in the registry: which nodes Pumice accepts, and the function that lowers them.
//
// A family of operators is one source file, which ends in a function that returns their rows:
//
//   {"Gemm", 7, kFloats, Signature(3, 1, "alpha beta transA transB"), lower_gemm},
//
// docs/adding-an-operator.md goes through an example.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/device_profile.h"
#include "ops/lowering/call.h"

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
// The types of quantised values. Operators move, cast and dequantise these, but do no arithmetic on them.
constexpr TypeSet kCodes{DataType::kInt2,         DataType::kUint2,      DataType::kInt4,         DataType::kUint4,
                         DataType::kFloat4E2M1,   DataType::kFloat8E4M3, DataType::kFloat8E4M3Uz, DataType::kFloat8E5M2,
                         DataType::kFloat8E5M2Uz, DataType::kFloat8E8M0};
constexpr TypeSet kAnyType = kNumbers | kBools | kCodes;

// The newest opset whose changes the lowerings know.
constexpr int kNewestOpset = 28;
constexpr std::string_view kMicrosoftDomain = "com.microsoft";
// The domain of the pieces that a lowering may split its operator into. A model's own nodes in it are declined.
constexpr std::string_view kInternalDomain = "\npumice";

constexpr size_t kVariadic = SIZE_MAX;

// The inputs, outputs and attributes that a lowering knows, over all the versions that it supports. A node that has
// any other is declined: ONNX Runtime extends its own operators without a new version, and ignoring the extension
// would give wrong results.
//
// List an attribute only if the lowering honours it, the operator's objection declines it, or it changes no result:
// - accuracy_level, softmax_precision and stash_type name a working precision. Pumice's is at least fp32.
// - chunk_size, and TopK's sorted, leave the choice to the implementation.
// - is_packed_batching, mask_index_type and num_outputs repeat what the inputs and outputs show.
// - Dropout's ratio is for training, and pool_strings is for an input of strings.
class Signature {
 public:
  Signature() = default;
  // The most inputs and outputs that a node may have, or kVariadic, and the attributes' names, separated by spaces.
  Signature(size_t inputs, size_t outputs, std::string_view attributes = "")
      : inputs_(inputs), outputs_(outputs), attributes_(attributes) {}

  size_t inputs() const { return inputs_; }
  size_t outputs() const { return outputs_; }
  std::set<std::string_view> attributes() const;

 private:
  size_t inputs_ = 0;
  size_t outputs_ = 0;
  std::string_view attributes_;
};

// A node that ONNX Runtime offers to Pumice.
struct Candidate {
  const Node& node;
  std::span<const DataType> types;  // Of the inputs that it has, and then of its outputs.
  const DeviceProfile& device;
};

using Lowering = std::function<Outputs(Call&)>;
// Gives the reason to decline a node, if there is one. Users read it in `pumice explain`.
using Objection = std::optional<std::string> (*)(const Candidate&);

struct Operator {
  std::string_view name;
  int since = 1;  // The oldest supported version: the one that opset 7 has, or the first if the operator is newer.
  TypeSet types;  // Those that its first input may have.
  Signature signature;
  Lowering lower;
  Objection objection = nullptr;  // Asked only about the nodes that the fields above allow.
  std::string_view domain;        // Empty for ai.onnx.
};
using Operators = std::vector<Operator>;

// The same row, in the domain com.microsoft.
Operator microsoft(Operator row);

}  // namespace pumice::ops
