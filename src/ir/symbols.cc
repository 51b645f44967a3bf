#include "ir/symbols.h"

#include <fmt/format.h>

#include "base/error.h"
#include "ir/evaluate.h"
#include "ir/print.h"

namespace pumice::ir {

namespace {

constexpr int64_t kLargestFreeAxis = INT32_MAX;

const Atom* as_symbol(const Dim& dim) {
  const Atom* atom = dim.as_atom();
  return atom && atom->kind == Atom::Kind::kSymbol ? atom : nullptr;
}

}  // namespace

Dim Symbols::add_axis(int64_t size, bool fixed) {
  ensure(axes_.size() == values_.size(), "axes are numbered before elements");
  const auto id = static_cast<int>(values_.size());
  values_.push_back(size);

  // The guards that establish the symbol's range must not assume it, or they would fold to true.
  const Expr unbounded = Expr::size(Dim::symbol(id, kAnyInteger));
  Dim axis = Dim::symbol(id, {1, kLargestFreeAxis});
  if (fixed || size < 1 || size > kLargestFreeAxis) {
    axis = size;
  } else if (const auto merged = merges_.find(id); merged != merges_.end()) {
    axis = merged->second.constant() ? merged->second : axes_[as_symbol(merged->second)->id];
  } else {
    holds(less_equal(1, unbounded) & less_equal(unbounded, kLargestFreeAxis));
    return axes_.emplace_back(axis);
  }
  holds(equal(unbounded, Expr::size(axis)));
  return axes_.emplace_back(axis);
}

Expr Symbols::add_element(const Scalar& value) {
  const Expr bits = Expr::size(Dim::symbol(static_cast<int>(values_.size()), kAnyInteger));
  values_.push_back(value.bits());
  if (is_float(value.type)) return Expr::make({.op = Op::kFromBits, .type = value.type, .operands = {bits}});
  return cast(bits, value.type);
}

int64_t Symbols::value_of(const Dim& dim) const { return Evaluator(values_)(dim); }
Scalar Symbols::value_of(const Expr& expr) const { return Evaluator(values_)(expr); }

bool Symbols::holds(const Expr& condition) {
  const bool answer = value_of(condition).integer != 0;
  const Expr guard = answer ? condition : !condition;
  if (!guard.constant() && guarded_.insert(guard.hash()).second) guards_.push_back(guard);
  return answer;
}

bool Symbols::same(const Dim& a, const Dim& b) {
  if (a == b) return true;
  if (!holds(equal(Expr::size(a), Expr::size(b)))) return false;
  merge(a, b);
  merge(b, a);
  return true;
}

void Symbols::merge(const Dim& a, const Dim& b) {
  const Atom* symbol = as_symbol(a);
  if (!symbol || symbol->id >= std::ssize(axes_)) return;
  if (b.constant() || (as_symbol(b) && as_symbol(b)->id < symbol->id)) merges_.emplace(symbol->id, b);
}

int64_t Symbols::pin(const Dim& dim, const std::string& site) {
  const int64_t value = value_of(dim);
  if (!dim.constant()) pins_.push_back(fmt::format("{} pins {} to {}", site, to_string(dim), value));
  same(dim, value);
  return value;
}

}  // namespace pumice::ir
