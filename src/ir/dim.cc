#include "ir/dim.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <tuple>

#include "base/error.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "ir/expr.h"

namespace pumice::ir {

struct Dim::Sum {
  std::vector<Term> terms;
  Range range;
  Dependence dependence;
  int weight = 0;
};

namespace {

// Keeps the weight of a deeply shared expression from overflowing.
constexpr int kMaxWeight = 1 << 20;

std::strong_ordering order(const AtomPtr& a, const AtomPtr& b) {
  return std::tie(a->kind, a->id, a->hash) <=> std::tie(b->kind, b->id, b->hash);
}

// Graded lexicographic, which long division needs in order to end.
std::strong_ordering order(const Term& a, const Term& b) {
  if (a.atoms.size() != b.atoms.size()) return b.atoms.size() <=> a.atoms.size();
  return std::lexicographical_compare_three_way(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(),
                                                [](const AtomPtr& x, const AtomPtr& y) { return order(x, y); });
}

Range range_of(const Term& term) {
  const auto coefficient = static_cast<double>(term.coefficient);
  Range range{coefficient, coefficient};
  for (const AtomPtr& atom : term.atoms) {
    const auto [low, high] = std::minmax({range.low * atom->range.low, range.low * atom->range.high,
                                          range.high * atom->range.low, range.high * atom->range.high});
    range = {std::max(low, -0x1p200), std::min(high, 0x1p200)};
  }
  return range;
}

Dim finish(Atom atom) {
  // A double holds such a bound exactly.
  if (atom.range.low == atom.range.high && std::abs(atom.range.low) < 0x1p52) {
    return static_cast<int64_t>(atom.range.low);
  }
  atom.hash = Digest::of_all(atom.kind, atom.id, atom.left.hash(), atom.right.hash(),
                             atom.computed ? atom.computed->hash() : Digest());
  return Dim::of(std::make_shared<const Atom>(std::move(atom)));
}

}  // namespace

Dependence& Dependence::operator|=(const Dependence& other) {
  variables |= other.variables;
  symbols |= other.symbols;
  device |= other.device;
  iteration |= other.iteration;
  return *this;
}

Dim Dim::symbol(int id, Range range) {
  return finish({.kind = Atom::Kind::kSymbol,
                 .id = id,
                 .range = range,
                 .dependence = {.symbols = true, .iteration = id == kIterationSymbol}});
}

Dim Dim::variable(int id, const Dim& extent) {
  if (extent == 1) return 0;
  if (id >= kMaxVariables) fail(Fault::kUnsupported, "an operator has more than {} axes", kMaxVariables);
  return finish({.kind = Atom::Kind::kVariable,
                 .id = id,
                 .left = extent,
                 .range = {0, std::max(extent.range().high - 1, 1.0)},
                 .dependence = {.variables = uint64_t{1} << id}});
}

Dim Dim::of(const Expr& value) {
  ensure(is_integer(value.type()), "a size is an integer");
  if (const auto constant = value.constant()) return constant->integer;
  if (value.op() == Op::kSize) return value.dims()[0];
  const Range range =
      value.op() == Op::kCheck ? Range{0, std::max(value.dims()[0].range().high - 1, 1.0)} : kAnyInteger;
  return finish({.kind = Atom::Kind::kComputed,
                 .computed = std::make_shared<const Expr>(value),
                 .range = range,
                 .dependence = value.dependence()});
}

Dim Dim::of(const AtomPtr& atom) { return sum({Term{1, {atom}}}, 0); }

Dim binary_atom(Atom::Kind kind, const Dim& left, const Dim& right, Range range) {
  Dependence dependence = left.dependence();
  dependence |= right.dependence();
  return finish({.kind = kind,
                 .left = left,
                 .right = right,
                 .range = range,
                 .dependence = dependence,
                 .weight = std::min(1 + left.weight() + right.weight(), kMaxWeight)});
}

Dim Dim::sum(std::vector<Term> terms, int64_t offset) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return std::is_lt(order(a, b)); });
  Sum sum;
  for (Term& term : terms) {
    if (!sum.terms.empty() && std::is_eq(order(sum.terms.back(), term))) {
      sum.terms.back().coefficient = wrapping_add(sum.terms.back().coefficient, term.coefficient);
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.coefficient == 0; });

  Digest hash;
  for (const Term& term : sum.terms) {
    const Range range = range_of(term);
    sum.range = {sum.range.low + range.low, sum.range.high + range.high};
    hash = Digest::of_all(hash, term.coefficient);
    for (const AtomPtr& atom : term.atoms) {
      sum.dependence |= atom->dependence;
      hash = Digest::of_all(hash, atom->hash);
      sum.weight = std::min(sum.weight + atom->weight, kMaxWeight);
    }
  }
  Dim result = offset;
  result.hash_of_terms_ = hash;
  if (!sum.terms.empty()) result.sum_ = std::make_shared<const Sum>(std::move(sum));
  return result;
}

std::span<const Term> Dim::terms() const { return sum_ ? std::span(sum_->terms) : std::span<const Term>(); }

const Atom* Dim::as_atom() const {
  const auto all = terms();
  const bool bare = offset_ == 0 && all.size() == 1 && all[0].coefficient == 1 && all[0].atoms.size() == 1;
  return bare ? all[0].atoms[0].get() : nullptr;
}

bool Dim::is_variable() const { return as_atom() && as_atom()->kind == Atom::Kind::kVariable; }

Range Dim::range() const {
  const Range range = sum_ ? sum_->range : Range{};
  const auto offset = static_cast<double>(offset_);
  // A double rounds an offset this large, and a proof must not rest on that.
  const double rounding = std::abs(offset) < 0x1p52 ? 0 : std::abs(offset) * 0x1p-50;
  return {range.low + offset - rounding, range.high + offset + rounding};
}

Dependence Dim::dependence() const { return sum_ ? sum_->dependence : Dependence{}; }
Digest Dim::hash() const { return Digest::of_all(hash_of_terms_, offset_); }
int Dim::weight() const { return sum_ ? sum_->weight : 0; }

bool operator==(const Dim& a, const Dim& b) { return a.offset_ == b.offset_ && a.hash_of_terms_ == b.hash_of_terms_; }

Dim operator+(const Dim& a, const Dim& b) {
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Dim::sum(std::move(terms), wrapping_add(a.offset(), b.offset()));
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    terms.push_back({wrapping_mul(x.coefficient, b.offset()), x.atoms});
    for (const Term& y : b.terms()) {
      Term& product = terms.emplace_back(Term{wrapping_mul(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.atoms, y.atoms, std::back_inserter(product.atoms),
                         [](const AtomPtr& p, const AtomPtr& q) { return std::is_lt(order(p, q)); });
    }
  }
  for (const Term& y : b.terms()) terms.push_back({wrapping_mul(y.coefficient, a.offset()), y.atoms});
  return Dim::sum(std::move(terms), wrapping_mul(a.offset(), b.offset()));
}

Affine split_uniform(const Dim& a) {
  Affine affine;
  std::vector<Term> uniform;
  const auto is_uniform = [](const AtomPtr& atom) { return atom->dependence.is_uniform(); };
  for (const Term& term : a.terms()) {
    if (std::ranges::all_of(term.atoms, is_uniform)) {
      uniform.push_back(term);
      continue;
    }
    Dim scale = term.coefficient;
    Dim varying = 1;
    for (const AtomPtr& atom : term.atoms) {
      Dim& side = is_uniform(atom) ? scale : varying;
      side = side * Dim::of(atom);
    }
    const auto part = std::ranges::find(affine.parts, varying, &Affine::Part::varying);
    if (part == affine.parts.end()) {
      affine.parts.push_back({scale, varying});
    } else {
      part->scale = part->scale + scale;
    }
  }
  affine.uniform = Dim::sum(std::move(uniform), a.offset());
  return affine;
}

}  // namespace pumice::ir
