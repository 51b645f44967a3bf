// Proofs about the order of Dims, and the minimum and maximum that rest on them.
#include <algorithm>
#include <utility>

#include "ir/dim.h"
#include "ir/expr.h"

namespace pumice::ir {
namespace {

enum class Side : uint8_t { kLow, kHigh };

// A uniform bound over all values of the variables. Unlike a Range, it knows that i < n when n is a symbol.
std::optional<Dim> bound(const Dim& a, Side side);

std::optional<Dim> bound(const Atom& atom, Side side) {
  const auto below = [&](const Dim& limit) { return side == Side::kLow ? Dim(0) : limit - 1; };
  switch (atom.kind) {
    case Atom::Kind::kVariable: return below(atom.left);
    case Atom::Kind::kMod: return below(atom.right);
    case Atom::Kind::kFloorDiv: {
      const auto dividend = bound(atom.left, side);
      return dividend ? std::optional(floor_div(*dividend, atom.right)) : std::nullopt;
    }
    case Atom::Kind::kMin:
    case Atom::Kind::kMax: {
      const auto left = bound(atom.left, side);
      const auto right = bound(atom.right, side);
      if (!left || !right) return std::nullopt;
      return atom.kind == Atom::Kind::kMin ? min(*left, *right) : max(*left, *right);
    }
    default:
      if (atom.computed && atom.computed->op() == Op::kCheck) return below(atom.computed->dims()[0]);
      return std::nullopt;
  }
}

std::optional<Dim> bound(const Dim& a, Side side) {
  const Affine affine = split_uniform(a);
  Dim total = affine.uniform;
  for (const auto& [scale, varying] : affine.parts) {
    const bool rises = scale.range().low >= 0;
    if (!rises && scale.range().high > 0) return std::nullopt;
    const Side needed = rises == (side == Side::kHigh) ? Side::kHigh : Side::kLow;
    const std::vector<AtomPtr>& factors = varying.terms()[0].atoms;
    Dim product = scale;
    for (const AtomPtr& factor : factors) {
      const auto factor_bound = bound(*factor, needed);
      if (!factor_bound || (factors.size() > 1 && factor->range.low < 0)) return std::nullopt;
      product = product * *factor_bound;
    }
    total = total + product;
  }
  return total;
}

bool is_extremum_of(const Dim& whole, Atom::Kind kind, const Dim& operand) {
  const Atom* atom = whole.as_atom();
  return atom && atom->kind == kind && (atom->left == operand || atom->right == operand);
}

// For uniform values: max(max(p, q) + rest, b) is max(p + rest, b) if q + rest is at most b, and likewise for min.
// Returns that p + rest. Without this, sizes would nest as deep as a chain of Slices is long.
std::optional<Dim> without_inner_extremum(Atom::Kind kind, const Dim& a, const Dim& b) {
  if (!a.is_uniform() || !b.is_uniform()) return std::nullopt;
  const auto cannot_wrap = [](const Dim& x) { return std::max(-x.range().low, x.range().high) < 0x1p61; };
  for (const Term& term : a.terms()) {
    const AtomPtr& inner = term.atoms[0];
    if (term.coefficient != 1 || term.atoms.size() != 1 || inner->kind != kind) continue;
    const Dim rest = a - Dim::of(inner);
    if (!cannot_wrap(rest) || !cannot_wrap(inner->left) || !cannot_wrap(inner->right)) continue;
    for (const auto& [p, q] : {std::pair(inner->left, inner->right), std::pair(inner->right, inner->left)}) {
      if (kind == Atom::Kind::kMax ? proves_at_most(q + rest, b) : proves_at_most(b, q + rest)) return p + rest;
    }
  }
  return std::nullopt;
}

}  // namespace

bool proves_at_most(const Dim& a, const Dim& b) {
  if (a.constant() && b.constant()) return a.offset() <= b.offset();
  // First without the subtraction, which would wrap for the INT64_MIN and INT64_MAX that stand for "no bound".
  if (a.range().high <= b.range().low) return true;
  if (a.range().low > b.range().high || a.offset() == INT64_MIN) return false;
  if (is_extremum_of(a, Atom::Kind::kMin, b) || is_extremum_of(b, Atom::Kind::kMax, a)) return true;

  const Dim slack = b - a;
  if (slack.range().low >= 0) return true;
  if (slack.is_uniform()) return false;
  const auto least = bound(slack, Side::kLow);
  return least && least->range().low >= 0;
}

Dim min(const Dim& a, const Dim& b) {
  if (proves_at_most(a, b)) return a;
  if (proves_at_most(b, a)) return b;
  if (const auto simpler = without_inner_extremum(Atom::Kind::kMin, a, b)) return min(*simpler, b);
  if (const auto simpler = without_inner_extremum(Atom::Kind::kMin, b, a)) return min(a, *simpler);
  const Range range{std::min(a.range().low, b.range().low), std::min(a.range().high, b.range().high)};
  return a.hash() < b.hash() ? binary_atom(Atom::Kind::kMin, a, b, range) : binary_atom(Atom::Kind::kMin, b, a, range);
}

Dim max(const Dim& a, const Dim& b) {
  if (proves_at_most(b, a)) return a;
  if (proves_at_most(a, b)) return b;
  if (const auto simpler = without_inner_extremum(Atom::Kind::kMax, a, b)) return max(*simpler, b);
  if (const auto simpler = without_inner_extremum(Atom::Kind::kMax, b, a)) return max(a, *simpler);
  const Range range{std::max(a.range().low, b.range().low), std::max(a.range().high, b.range().high)};
  return a.hash() < b.hash() ? binary_atom(Atom::Kind::kMax, a, b, range) : binary_atom(Atom::Kind::kMax, b, a, range);
}

}  // namespace pumice::ir
