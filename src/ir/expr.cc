#include "ir/expr.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "ir/codes.h"

namespace pumice::ir {

struct Expr::Node {
  Parts parts;
  Dependence dependence;
};

namespace {

// Host arithmetic on int64 stays in the algebra of Dims, so that Shape, Mul and Reshape give back a plain size.
std::optional<Expr> fold_sizes(Op op, const Dim& a, const Dim& b) {
  const auto decide = [](bool holds, bool fails) {
    return holds || fails ? std::optional(truth(holds)) : std::nullopt;
  };
  const auto proves_under = [](const Dim& x, const Dim& y) { return x.offset() != INT64_MAX && proves_less(x, y); };
  switch (op) {
    case Op::kNeg: return Expr::size(-a);
    case Op::kAdd: return Expr::size(a + b);
    case Op::kSub: return Expr::size(a - b);
    case Op::kMul: return Expr::size(a * b);
    case Op::kMin: return Expr::size(min(a, b));
    case Op::kMax: return Expr::size(max(a, b));
    case Op::kAbs: return proves_at_most(0, a) ? std::optional(Expr::size(a)) : std::nullopt;
    case Op::kDiv:
      return proves_at_most(0, a) && proves_at_most(1, b) ? std::optional(Expr::size(floor_div(a, b))) : std::nullopt;
    case Op::kEqual: return decide(a == b, proves_under(a, b) || proves_under(b, a));
    case Op::kLess: return decide(proves_under(a, b), proves_at_most(b, a));
    case Op::kLessEqual: return decide(proves_at_most(a, b), proves_under(b, a));
    default: return std::nullopt;
  }
}

// Whether the algebra's proofs apply: they assume that nothing wraps.
bool is_host_size(const Expr& a) {
  if (a.type() != DataType::kInt64 || !a.is_uniform()) return false;
  if (a.constant()) return true;
  const auto [low, high] = Dim::of(a).range();
  return low > kAnyInteger.low && (high < kAnyInteger.high || a.op() == Op::kSize);
}

std::optional<Expr> fold_cast(const Expr& a, DataType type) {
  if (a.type() == type) return a;
  if (a.op() != Op::kCast) return std::nullopt;
  // A round trip that loses nothing: a size through int32, or a bool through anything.
  const Expr& origin = a.operands()[0];
  const bool size_fits = origin.op() == Op::kSize && a.type() == DataType::kInt32 &&
                         origin.dims()[0].range().low >= INT32_MIN && origin.dims()[0].range().high <= INT32_MAX;
  if (size_fits || origin.type() == DataType::kBool) return cast(origin, type);
  return std::nullopt;
}

std::optional<Expr> fold_power(const Expr& base, const Expr& exponent) {
  if (exponent.is_constant(1)) return base;
  if (exponent.is_constant(2)) return base * base;
  if (exponent.is_constant(3)) return base * base * base;
  return std::nullopt;
}

std::optional<Expr> fold_choice(const Expr::Parts& parts) {
  const Expr& condition = parts.operands[0];
  const Expr& chosen = parts.operands[1];
  const Expr& otherwise = parts.operands[2];
  if (condition.constant()) return condition.is_constant(1) ? chosen : otherwise;
  if (chosen == otherwise) return chosen;
  // Nested bounds tests become one, if the inner test loads nothing.
  if (parts.op == Op::kBranch && chosen.op() == Op::kBranch && chosen.operands()[2] == otherwise &&
      !chosen.operands()[0].dependence().device) {
    return branch(condition & chosen.operands()[0], chosen.operands()[1], otherwise);
  }
  return std::nullopt;
}

// Identities that hold for NaN and infinity too. `x * 0` is not among them.
std::optional<Expr> fold_identity(const Expr::Parts& parts) {
  const Expr& a = parts.operands.front();
  const Expr& b = parts.operands.back();
  const auto unless_neutral = [&](double neutral) -> std::optional<Expr> {
    if (b.is_constant(neutral)) return a;
    return a.is_constant(neutral) ? std::optional(b) : std::nullopt;
  };
  switch (parts.op) {
    case Op::kCast: return fold_cast(a, parts.type);
    case Op::kBitCast: return a.op() == Op::kBitCast ? std::optional(a.operands()[0]) : std::nullopt;
    case Op::kRoundHalf: return a.op() == Op::kRoundHalf ? std::optional(a) : std::nullopt;
    case Op::kNot: return a.op() == Op::kNot ? std::optional(a.operands()[0]) : std::nullopt;
    case Op::kAdd: return is_float(parts.type) ? std::nullopt : unless_neutral(0);  // -0 + 0 is 0.
    case Op::kMul: return unless_neutral(1);
    case Op::kShiftLeft:
    case Op::kShiftRight:
    case Op::kSub: return b.is_constant(0) && b.constant()->bits() == 0 ? std::optional(a) : std::nullopt;
    case Op::kDiv: return b.is_constant(1) ? std::optional(a) : std::nullopt;
    case Op::kPow: return fold_power(a, b);
    case Op::kAnd: return a.is_constant(0) || b.is_constant(0) ? truth(false) : unless_neutral(1);
    case Op::kOr: return a.is_constant(1) || b.is_constant(1) ? truth(true) : unless_neutral(0);
    case Op::kSelect:
    case Op::kBranch: return fold_choice(parts);
    default: return std::nullopt;
  }
}

std::optional<Expr> fold_check(const Expr& index, const Dim& extent) {
  if (!index.constant() && index.op() != Op::kSize) return std::nullopt;
  const Dim position = Dim::of(index);
  for (const Dim& wrapped : {position, position + extent}) {
    if (proves_at_most(0, wrapped) && proves_at_most(wrapped, extent - 1)) return Expr::size(wrapped);
  }
  return std::nullopt;
}

std::optional<Expr> fold(const Expr::Parts& parts) {
  if (parts.op == Op::kSize) {
    const Dim& value = parts.dims[0];
    if (value.constant()) return Scalar::from_integer(DataType::kInt64, value.offset());
    const Atom* atom = value.as_atom();
    if (atom && atom->computed && atom->computed->type() == DataType::kInt64) return *atom->computed;
  }
  if (parts.op == Op::kBelow) {
    if (proves_at_most(0, parts.dims[0])) return truth(false);
    if (proves_less(parts.dims[0], 0)) return truth(true);
  }
  if (parts.operands.empty()) return std::nullopt;
  if (parts.op == Op::kCheck) return fold_check(parts.operands[0], parts.dims[0]);

  if (std::ranges::all_of(parts.operands, [](const Expr& a) { return a.constant().has_value(); })) {
    std::vector<Scalar> values;
    for (const Expr& operand : parts.operands) values.push_back(*operand.constant());
    return apply(parts.op, parts.type, values);
  }
  if (std::ranges::all_of(parts.operands, is_host_size)) {
    if (auto folded = fold_sizes(parts.op, Dim::of(parts.operands.front()), Dim::of(parts.operands.back()))) {
      return folded;
    }
  }
  return fold_identity(parts);
}

}  // namespace

Expr::Expr(double literal)
    : Expr(unfolded({.op = Op::kConstant,
                     .type = DataType::kFloat64,
                     .value = Scalar::from_real(DataType::kFloat64, literal),
                     .untyped = true})) {}

Expr::Expr(Scalar value) : Expr(unfolded({.op = Op::kConstant, .type = value.type, .value = value})) {}

Expr Expr::unfolded(Parts parts) {
  Node node{.parts = std::move(parts)};
  const Parts& own = node.parts;
  node.dependence.device = own.op == Op::kLoad || own.op == Op::kResult;
  Digest hash = Digest::of_all(own.op, own.type, own.id, own.value.bits(), Digest::of(own.site));
  const auto absorb = [&](const auto& part) {
    node.dependence |= part.dependence();
    hash = Digest::of_all(hash, part.hash());
  };
  std::ranges::for_each(own.operands, absorb);
  std::ranges::for_each(own.dims, absorb);
  return {std::make_shared<const Node>(std::move(node)), hash};
}

Expr Expr::make(Parts parts) {
  if (auto folded = fold(parts)) return *std::move(folded);
  return unfolded(std::move(parts));
}

Expr Expr::size(const Dim& value) { return make({.op = Op::kSize, .type = DataType::kInt64, .dims = {value}}); }

Expr Expr::load(TensorId tensor, DataType type, Index index) {
  return make({.op = Op::kLoad, .type = evaluated_as(type), .dims = std::move(index), .id = tensor});
}

Expr Expr::result(int number, DataType type) { return make({.op = Op::kResult, .type = type, .id = number}); }

Expr Expr::shuffle(const Expr& sum, int group, int place) {
  if (group == 1) return sum;
  return make({.op = Op::kShuffle,
               .type = sum.type(),
               .operands = {sum},
               .id = place,
               .value = Scalar::from_integer(DataType::kInt32, group)});
}

const Expr::Parts& Expr::parts() const { return node_->parts; }
Dependence Expr::dependence() const { return node_->dependence; }

std::optional<Scalar> Expr::constant() const {
  return op() == Op::kConstant ? std::optional(parts().value) : std::nullopt;
}

bool Expr::is_constant(double value) const { return op() == Op::kConstant && parts().value.as_real() == value; }

Expr apply(Op op, std::vector<Expr> operands) {
  // A lowering writes a literal 0 for a term that is not there.
  const auto is_absent = [](const Expr& term) { return term.parts().untyped && term.is_constant(0); };
  if (op == Op::kAdd && std::ranges::any_of(operands, is_absent)) return operands[is_absent(operands[0]) ? 1 : 0];
  const bool chooses = op == Op::kSelect || op == Op::kBranch;
  const std::span values = std::span(operands).subspan(chooses ? 1 : 0);
  const DataType type = (values.front().parts().untyped ? values.back() : values.front()).type();
  for (Expr& value : values) {
    if (value.parts().untyped) value = Scalar::from_real(type, value.constant()->real);
    ensure(value.type() == type, "the operands of an operation have one type");
  }
  const bool compares = op == Op::kEqual || op == Op::kLess || op == Op::kLessEqual || op == Op::kIsNan;
  return Expr::make({.op = op, .type = compares ? DataType::kBool : type, .operands = std::move(operands)});
}

Expr cast(const Expr& a, DataType type) {
  const Expr converted = Expr::make({.op = Op::kCast, .type = evaluated_as(type), .operands = {a}});
  if (is_coded(type)) return decode(type, encode(type, converted));
  return type == DataType::kFloat16 ? apply(Op::kRoundHalf, {converted}) : converted;
}

Expr bit_cast(const Expr& a, DataType type) { return Expr::make({.op = Op::kBitCast, .type = type, .operands = {a}}); }

Expr operator&(const Expr& a, const Expr& b) {
  return apply(a.type() == DataType::kBool ? Op::kAnd : Op::kBitAnd, {a, b});
}
Expr operator|(const Expr& a, const Expr& b) {
  return apply(a.type() == DataType::kBool ? Op::kOr : Op::kBitOr, {a, b});
}

Expr truth(bool value) { return Scalar::from_integer(DataType::kBool, value ? 1 : 0); }

Expr below(const Dim& a, const Dim& b) {
  return Expr::make({.op = Op::kBelow, .type = DataType::kBool, .dims = {a - b}});
}

Expr within(const Dim& index, const Dim& extent) { return (!below(index, 0)) & below(index, extent); }

Dim checked_index(const Expr& index, const Dim& extent, std::string site) {
  return Dim::of(Expr::make({.op = Op::kCheck,
                             .type = DataType::kInt64,
                             .operands = {cast(index, DataType::kInt64)},
                             .dims = {extent},
                             .site = std::move(site)}));
}

}  // namespace pumice::ir
