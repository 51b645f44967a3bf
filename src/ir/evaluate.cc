#include "ir/evaluate.h"

#include <algorithm>

#include "base/error.h"

namespace pumice::ir {

template <typename Value>
Value Evaluator::Known<Value>::get(Digest hash, const auto& formula, const auto& compute) {
  if (const Value* known = always.find(hash)) return *known;
  if (const Value* known = in_iteration.find(hash)) return *known;
  const Value value = compute();
  (formula.dependence().iteration ? in_iteration : always).insert(hash, value);
  return value;
}

void Evaluator::go_to_iteration(int64_t iteration) {
  iteration_ = iteration;
  sums_.in_iteration.clear();
  exprs_.in_iteration.clear();
}

int64_t Evaluator::sum_of_terms(const Dim& dim) {
  return sums_.get(dim.hash_of_terms(), dim, [&] {
    int64_t total = 0;
    for (const Term& term : dim.terms()) {
      int64_t product = term.coefficient;
      for (const AtomPtr& atom : term.atoms) product = wrapping_mul(product, value_of(*atom));
      total = wrapping_add(total, product);
    }
    return total;
  });
}

std::vector<int64_t> Evaluator::operator()(const Shape& shape) {
  std::vector<int64_t> sizes;
  sizes.reserve(shape.size());
  for (const Dim& size : shape) sizes.push_back((*this)(size));
  return sizes;
}

int64_t Evaluator::value_of(const Atom& atom) {
  ensure(atom.dependence.is_uniform(), "the host evaluates only uniform values");
  if (atom.kind == Atom::Kind::kSymbol) return atom.id == kIterationSymbol ? iteration_ : symbols_[atom.id];
  if (atom.computed) return (*this)(*atom.computed).integer;

  const int64_t a = (*this)(atom.left);
  const int64_t b = (*this)(atom.right);
  switch (atom.kind) {
    case Atom::Kind::kFloorDiv: return b > 0 ? pumice::floor_div(a, b) : 0;
    case Atom::Kind::kMod: return b > 0 ? a - pumice::floor_div(a, b) * b : 0;
    case Atom::Kind::kMin: return std::min(a, b);
    default: return std::max(a, b);
  }
}

Scalar Evaluator::operator()(const Expr& expr) {
  return exprs_.get(expr.hash(), expr, [&] { return compute(expr); });
}

Scalar Evaluator::compute(const Expr& expr) {
  ensure(expr.is_uniform(), "the host evaluates only uniform values");
  if (const auto constant = expr.constant()) return *constant;
  if (expr.op() == Op::kSize) return Scalar::from_integer(DataType::kInt64, (*this)(expr.dims()[0]));
  const std::vector<Expr>& operands = expr.operands();
  if (expr.op() == Op::kBelow) return Scalar::from_integer(DataType::kBool, (*this)(expr.dims()[0]) < 0 ? 1 : 0);
  if (expr.op() == Op::kBranch) return (*this)(operands[(*this)(operands[0]).integer != 0 ? 1 : 2]);
  if (expr.op() == Op::kCheck) {
    const int64_t index = (*this)(operands[0]).integer;
    const int64_t extent = (*this)(expr.dims()[0]);
    if (index < -extent || index >= extent) reject_index(expr.parts().site, index, extent);
    return Scalar::from_integer(DataType::kInt64, index < 0 ? index + extent : index);
  }
  std::vector<Scalar> values;
  values.reserve(operands.size());
  for (const Expr& operand : operands) values.push_back((*this)(operand));
  return apply(expr.op(), expr.type(), values);
}

void reject_index(std::string_view site, int64_t index, int64_t extent) {
  reject("{}: index {} is out of range for an axis of size {}", site, index, extent);
}

}  // namespace pumice::ir
