// The graph that operators lower to and passes rewrite: tensors, and nodes made of a few primitives.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/device_profile.h"
#include "ir/constant.h"
#include "ir/evaluate.h"
#include "ir/expr.h"
#include "ir/rewrite.h"
#include "ir/use.h"

namespace pumice::ir {

enum class Role : uint8_t {
  kInput,
  kOutput,
  kIntermediate,
  kConstant,  // Uploaded from the host.
  kFolded,    // Computed from constants once, by a node that no run repeats.
};

// A use of fp16 that `precision=fp16` chose and the model did not. Kernels check it, since a run may prove it wrong.
struct Narrowing {
  enum class Kind : uint8_t {
    kResult,    // The node's output is stored in fp16.
    kOperands,  // The node is a product, and its operands are rounded to fp16.
    kNorm,      // The node is a norm, and is folded into the products after it.
  };
  Kind kind{};
  std::string node;  // As in Node::origins, so it means the same in every program of a model.

  auto operator<=>(const Narrowing&) const = default;
};
using Narrowings = std::vector<Narrowing>;

// Something that `precision=fp16` leaves in fp32, for users to read.
struct KeptWide {
  std::string node;
  std::string_view reason;  // A literal.
};

struct Tensor {
  DataType type{};
  Shape shape;  // Always in ONNX order.
  Role role = Role::kIntermediate;

  // How it lies in memory. Inputs, outputs and constants are row-major, in their own type.
  DataType storage{};
  std::vector<int> axis_order;   // Outermost first.
  bool keeps_precision = false;  // Its lowering asks that it be never narrowed to fp16.
  Use later_use;                 // Of an output: what later stages and partitions do with it.
  std::string_view why_wide;     // A literal, if `precision=fp16` may not narrow it.
  Narrowings narrowings;         // What is undone if a value that is stored here does not fit.

  std::shared_ptr<const Constant> contents;  // Of a kConstant.
  Digest identity;                           // Stands for the bytes of a kConstant or a kFolded.

  // An update takes over the memory of the tensor that it starts from. Both are marked, and stay row-major.
  bool in_place = false;
  TensorId becomes = -1;
  // The tensor that a cache is copied from. A run that has both in one buffer may leave the copy out.
  TensorId continues = -1;

  bool is_known() const { return role == Role::kConstant || role == Role::kFolded; }
  Dim offset_of(const Index& index) const;  // In elements.
  Dim bytes() const;
  int64_t bytes(Evaluator& sizes) const;
};

// One value for each point.
struct Map {
  // Where set, only some points store, and `position` may come from data: a scatter.
  std::optional<Expr> condition;
  // Points may store at one position, and the largest uint32 stays, of theirs and the one that was there.
  bool keeps_largest = false;
};

// Reductions over the reduced variables, one after another.
struct Reduce {
  struct Step {
    Op combine{};  // kAdd, kMul, kMin or kMax.
    Expr term;     // May use the results of earlier steps.
    // The term is a product within one operator, so it is added by fused multiply-adds, without being rounded.
    bool is_dot_product = false;
  };
  std::vector<Step> steps;
  // Whether the node stores at every reduced point too, as Softmax does.
  bool spreads = false;
};

// A packed weight that stays quantised: (code - zero point) * scale. kernels/glsl/packed_weights.glsl has the layouts.
struct PackedCodes {
  int bits = 0;       // 4 or 8. Codes and zero points are unsigned.
  int64_t block = 0;  // How many depths share a scale and a zero point: a multiple of 8.
  TensorId codes = -1;
  TensorId scales = -1;
  TensorId zero_points = -1;
  int zero_point = 0;  // Of all, if there is no such tensor.
};

// Result 0 is the sum of lhs * rhs over the reduced variables. A kept variable that only lhs uses is a row, one that
// only rhs uses is a column, and one that both use is a batch.
struct Contract {
  // Both are fp32, both int32 or both int8. Those end as uint32s that hold four each. A sum of integers is an int32.
  Expr lhs;
  Expr rhs;
  bool half_operands = false;  // They may be rounded to fp16.
  bool rhs_fits_half = false;  // It is a weight that is known to, so kernels need not check it.
  bool packed_rhs = false;     // rhs loads a packed weight, which holds zeros past the last column and depth.
  std::optional<PackedCodes> packed_codes;  // What it loads, if that is not the weight's values.
  bool sums_rows = false;  // Results 1 and 2 are the sums of lhs and of its squares. Needs quads and a packed weight.
  bool in_thirds = false;  // fp32 goes to the matrix units, as three bfloat16s. Needs the same.

  DataType sum_type() const { return is_float(lhs.type()) ? DataType::kFloat32 : DataType::kInt32; }
  bool has_words() const { return lhs.type() == DataType::kUint32; }
  // Whether rhs is packed in the order of the registers.
  bool uses_quads(const DeviceProfile& profile) const {
    return packed_rhs && (half_operands || in_thirds) && profile.has_quads();
  }
  // Of the matrix units that can take it, if any.
  std::optional<MatrixShape> matrix_shape(const DeviceProfile& profile) const {
    return half_operands || in_thirds ? profile.matrix : has_words() ? profile.word_matrix : std::nullopt;
  }
};

// Softmax(score) times values, without storing a score. It loops over (batch, query, column) and (key, depth).
// Result 0 is the sum of query * key over the depth, for `score` to use. Result 1 is the output.
struct Attention {
  Expr query;
  Expr key;
  Expr score;
  Expr values;
  bool nan_rows_are_zero = false;  // The model replaces the NaNs of a softmax whose keys are all masked.
  bool half_operands = false;      // They and the weights are rounded to fp16, for the matrix units.
};

// Result 0 combines `element` over the reduced points up to this one. The node stores at each.
struct Scan {
  Op combine{};  // As in Reduce.
  Expr element;
};

// Result 0, an int32, is the number of the reduced point that comes to this one when they are ordered by `key`, and
// equal keys by their number. The node stores at each.
struct Sort {
  static constexpr int64_t kLongestRow = 1024;  // Fits the least shared memory that a device may have.
  Expr key;                                     // A uint32 or a uint64.
};

// Consecutive nodes that run again and again, with Dim::step() counting. A step hands on its results by updates: what
// the loop reads from the tensor that it updates is what the earlier steps have left there.
struct Loop {
  Dim steps;
};

// For each point of its variables, stores `value` at `position` in `output`.
struct Node {
  std::vector<std::string> origins;  // The ONNX nodes that it came from.
  Narrowings narrowings;             // Of its operands, and of a norm that is folded into it.
  Index kept;                        // Variables, outermost first.
  Index reduced;
  std::variant<Map, Reduce, Contract, Attention, Scan, Sort> primitive;
  TensorId output = -1;
  Index position;
  Expr value;
  TensorId updated = -1;  // If set, the output is that tensor wherever the node does not store.
  int loop = -1;          // Its place among the graph's loops, if it is repeated.

  template <typename Primitive>
  const Primitive* as() const {
    return std::get_if<Primitive>(&primitive);
  }
  template <typename Primitive>
  Primitive* as() {
    return std::get_if<Primitive>(&primitive);
  }

  // A Map that defines every element of its output by a formula, which a reader can take in place of a load.
  bool is_formula() const;
  // That formula, at an index.
  Expr value_at(const Index& index) const;

  // Whether each coordinate of `position` is a variable or 0, so that binding the position binds the loops.
  bool stores_at_variables() const;

  std::vector<Expr> expressions() const;
  std::vector<Expr> loads() const;
  // The distinct tensors that it reads or updates.
  std::vector<TensorId> inputs() const;
  // Replaces each of its expressions, and its position.
  void rewrite(Rewriter& rewriter);
  // Takes on the origins of a node that is fused into this one.
  void absorb_origins(const Node& other);
};

struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;  // Producers come first, and a tensor has at most one.
  std::vector<Loop> loops;
  // Whether a narrowed value that overflows becomes the largest half. A run then finds the later overflows too.
  bool saturates = false;
  std::vector<KeptWide> kept_wide;

  TensorId add_tensor(DataType type, Shape shape, Role role = Role::kIntermediate);
  TensorId add_constant(std::shared_ptr<const Constant> contents);
  // Adds a formula node. `value` is over variables_over(shape).
  TensorId add_map(DataType type, const Shape& shape, const Expr& value, std::vector<std::string> origins);

  // A literal, if the tensor is constant and so is the index.
  Expr load(TensorId tensor, const Index& index) const;
  // Where a load reads, in elements from the start of its tensor.
  Dim offset_of(const Expr& load) const { return tensors[load.id()].offset_of(load.dims()); }

  // The tensor whose memory this one lives in: itself, or the last of its updates.
  TensorId home_of(TensorId tensor) const;

  // For each tensor, the place in `nodes` of its producer, or -1.
  std::vector<int> producers() const;
  // For each tensor, the places in `nodes` of those that read it, in order.
  std::vector<std::vector<int>> consumers() const;
};

// The value that combining changes nothing with.
Scalar identity_of(Op combine, DataType type);

}  // namespace pumice::ir
