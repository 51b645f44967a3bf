// The graph that operators lower to and passes rewrite: tensors, and nodes made of a few primitives.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/overloaded.h"
#include "ir/constant.h"
#include "ir/evaluate.h"
#include "ir/expr.h"
#include "ir/primitives.h"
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

  // An update takes over the memory of the tensor that it starts from. Both are marked, and keep their layout.
  bool in_place = false;
  TensorId becomes = -1;
  // The tensor that a cache is copied from. A run that has both in one buffer may leave the copy out.
  TensorId continues = -1;

  bool is_known() const { return role == Role::kConstant || role == Role::kFolded; }
  Dim offset_of(const Index& index) const;  // In elements.
  Dim bytes() const;
  int64_t bytes(Evaluator& sizes) const;
};

// Consecutive nodes that run again and again, with Dim::iteration() counting. An iteration hands on its
// results by updates: the tensor that the loop updates holds what the earlier iterations have left there. A tensor that
// is read only after the loop needs no update: each iteration may store a part of it.
struct Loop {
  Dim iterations;
};

// For each point of its variables, stores `value` at `position` in `output`.
struct Node {
  std::vector<std::string> origins;  // The ONNX nodes that it came from.
  Narrowings narrowings;             // Of its operands, and of a norm that is folded into it.
  Index kept;                        // The variables of its loops, outermost first. ir/loops.h names them.
  Index reduced;
  Primitive primitive;
  TensorId output = -1;
  Index position;
  Expr value;
  TensorId updated = -1;  // If set, the output is that tensor wherever the node does not store.
  // It neither reads `updated` nor stores where that holds anything yet, so it may run before the node that makes it.
  bool only_adds = false;
  int loop = -1;  // Its place among the graph's loops, if it is repeated.

  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&primitive);
  }
  template <typename Kind>
  Kind* as() {
    return std::get_if<Kind>(&primitive);
  }

  // Calls the one of `cases` that takes its primitive. It does not compile unless every primitive has one.
  auto visit(auto... cases) const { return std::visit(Overloaded{cases...}, primitive); }
  auto visit(auto... cases) { return std::visit(Overloaded{cases...}, primitive); }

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

// How far the passes have brought a graph. Each phase adds rules, which ir/verify.h checks.
enum class Phase : uint8_t {
  kLowered,    // Every tensor is row-major.
  kLaidOut,    // Intermediate tensors have the order of axes that they are stored in.
  kFlattened,  // Every Contract has the loops of a GEMM, and no operand is an int8.
  kPacked,     // Weights are packed. Every node is ready to become a kernel.
};

struct Graph {
  Phase phase = Phase::kLowered;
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

}  // namespace pumice::ir
