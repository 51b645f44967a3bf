// Scalar expressions: what a kernel computes for one element.
//
// Expressions are immutable and share their operands. They fold as they are built. None has a narrow type such as
// fp16: those are evaluated in a wider one, and round at a store or a cast.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/scalar.h"
#include "ir/shape.h"

namespace pumice::ir {

using TensorId = int;

class Expr {
 public:
  // An expression's fields, for the code that builds and rebuilds them.
  struct Parts {
    Op op{};
    DataType type{};
    std::vector<Expr> operands;
    std::vector<Dim> dims;  // A load's index; the Dim of kSize and kBelow; the extent of kCheck.
    int id = 0;             // The tensor of kLoad; the number of kResult; the place of kShuffle.
    Scalar value;           // Of kConstant; the group of kShuffle.
    std::string site;       // The node that kCheck names when it fails.
    bool untyped = false;   // A literal that takes the type of whatever it meets.
  };

  Expr(double literal = 0);  // NOLINT(google-explicit-constructor): lets a lowering write `x * 0.5`.
  Expr(Scalar value);        // NOLINT(google-explicit-constructor)
  static Expr make(Parts parts);

  static Expr size(const Dim& value);
  // As a uint32, a tensor of bytes gives the four that start at an aligned index.
  static Expr load(TensorId tensor, DataType type, Index index);
  static Expr result(int number, DataType type);
  // With a GEMM's columns in groups of 2 or 4, what `sum` is at column `place` of this column's group. Those lie in one
  // vector of one thread, so this costs nothing.
  static Expr shuffle(const Expr& sum, int group, int place);

  const Parts& parts() const;
  Op op() const { return parts().op; }
  DataType type() const { return parts().type; }
  const std::vector<Expr>& operands() const { return parts().operands; }
  const std::vector<Dim>& dims() const { return parts().dims; }
  int id() const { return parts().id; }
  std::optional<Scalar> constant() const;
  bool is_constant(double value) const;

  Dependence dependence() const;
  bool is_uniform() const { return dependence().is_uniform(); }
  bool depends_on(const Dim& variable) const { return (dependence().variables & variable.dependence().variables) != 0; }
  Digest hash() const { return hash_; }
  friend bool operator==(const Expr& a, const Expr& b) { return a.hash() == b.hash(); }

 private:
  struct Node;
  Expr(std::shared_ptr<const Node> node, Digest hash) : node_(std::move(node)), hash_(hash) {}
  static Expr unfolded(Parts parts);
  std::shared_ptr<const Node> node_;
  Digest hash_;
};

// An operation on operands of one type. Comparisons and kIsNan give bool.
Expr apply(Op op, std::vector<Expr> operands);

inline Expr operator-(const Expr& a) { return apply(Op::kNeg, {a}); }
inline Expr operator+(const Expr& a, const Expr& b) { return apply(Op::kAdd, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(Op::kSub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(Op::kMul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(Op::kDiv, {a, b}); }
inline Expr operator!(const Expr& a) { return apply(Op::kNot, {a}); }
// Logical for bools, and otherwise bitwise.
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
inline Expr operator^(const Expr& a, const Expr& b) { return apply(Op::kBitXor, {a, b}); }
inline Expr operator<<(const Expr& a, const Expr& b) { return apply(Op::kShiftLeft, {a, b}); }
inline Expr operator>>(const Expr& a, const Expr& b) { return apply(Op::kShiftRight, {a, b}); }
inline Expr equal(const Expr& a, const Expr& b) { return apply(Op::kEqual, {a, b}); }
inline Expr less(const Expr& a, const Expr& b) { return apply(Op::kLess, {a, b}); }
inline Expr less_equal(const Expr& a, const Expr& b) { return apply(Op::kLessEqual, {a, b}); }
inline Expr minimum(const Expr& a, const Expr& b) { return apply(Op::kMin, {a, b}); }
inline Expr maximum(const Expr& a, const Expr& b) { return apply(Op::kMax, {a, b}); }
inline Expr exp(const Expr& a) { return apply(Op::kExp, {a}); }
inline Expr log(const Expr& a) { return apply(Op::kLog, {a}); }
inline Expr sqrt(const Expr& a) { return apply(Op::kSqrt, {a}); }
inline Expr is_nan(const Expr& a) { return apply(Op::kIsNan, {a}); }
inline Expr where(const Expr& condition, const Expr& a, const Expr& b) { return apply(Op::kSelect, {condition, a, b}); }
inline Expr branch(const Expr& condition, const Expr& a, const Expr& b) {
  return apply(Op::kBranch, {condition, a, b});
}

// A cast to a narrow type rounds or wraps, and has the type that it is evaluated as.
Expr cast(const Expr& a, DataType type);
Expr bit_cast(const Expr& a, DataType type);
Expr truth(bool value);

// Comparisons of indices, which shaders make in their index type.
Expr below(const Dim& a, const Dim& b);
Expr within(const Dim& index, const Dim& extent);
// `index` counted from the end if it is negative. The run fails, naming `site`, unless that is within `extent`.
Dim checked_index(const Expr& index, const Dim& extent, std::string site);

}  // namespace pumice::ir
