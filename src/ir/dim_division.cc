// Division of Dims. Every rule here removes a division that a shader would otherwise do for each element.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/numbers.h"
#include "ir/dim.h"

namespace pumice::ir {
namespace {

// dividend = quotient * divisor + remainder. The remainder may be of any size.
struct Division {
  Dim quotient;
  Dim remainder;
};

std::optional<Dim> divide_term(const Term& term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  std::vector<AtomPtr> atoms = term.atoms;
  for (const AtomPtr& atom : divisor.atoms) {
    const auto found = std::ranges::find(atoms, atom->hash, &Atom::hash);
    if (found == atoms.end()) return std::nullopt;
    atoms.erase(found);
  }
  const int64_t coefficient = term.coefficient / divisor.coefficient;
  return atoms.empty() ? Dim(coefficient) : Dim::sum({Term{coefficient, std::move(atoms)}}, 0);
}

Division long_division(const Dim& dividend, const Dim& divisor) {
  const auto constant = divisor.constant();
  const Term leading = constant ? Term{*constant, {}} : divisor.terms()[0];
  Division result{constant ? pumice::floor_div(dividend.offset(), *constant) : 0, dividend};
  result.remainder = dividend - result.quotient * divisor;
  for (size_t i = 0; i < result.remainder.terms().size();) {
    if (const auto step = divide_term(result.remainder.terms()[i], leading)) {
      // This cancels term i and touches only later ones.
      result = {result.quotient + *step, result.remainder - *step * divisor};
    } else {
      ++i;
    }
  }
  return result;
}

bool proves_within(const Dim& a, const Dim& limit) { return proves_at_most(0, a) && proves_less(a, limit); }

int64_t content(const Dim& a) {
  int64_t divisor = a.offset();
  for (const Term& term : a.terms()) divisor = std::gcd(divisor, term.coefficient);
  return divisor;
}

// dividend = factor * high + low with 0 <= low < factor, and divisor = factor * rest. Then `low` cannot carry, so
// (8 * i + component) / 64 is i / 8.
struct CommonFactor {
  Dim factor, high, low, rest;
};

std::optional<CommonFactor> find_common_factor(const Dim& dividend, const Dim& divisor) {
  for (const Affine::Part& part : split_uniform(dividend).parts) {
    for (const Dim& factor : {part.scale, Dim(std::gcd(content(part.scale), content(divisor)))}) {
      if (factor == 1 || factor == 0 || factor.range().low < 0) continue;
      const auto rest = exact_div(divisor, factor);
      if (!rest) continue;
      const auto [high, low] = long_division(dividend, factor);
      if (proves_within(low, factor)) return CommonFactor{factor, high, low, *rest};
    }
  }
  return std::nullopt;
}

const Atom* as_atom_of_kind(const Dim& a, Atom::Kind kind) {
  const Atom* atom = a.as_atom();
  return atom && atom->kind == kind ? atom : nullptr;
}

Dim divide_remainder(const Dim& a, const Dim& divisor) {
  if (proves_within(a, divisor)) return 0;
  if (const auto common = find_common_factor(a, divisor)) return floor_div(common->high, common->rest);
  const Dim bare = a - a.offset();
  // Two divisions become one, unless their constant factors would overflow, as the steps of two Slices may. Joining
  // also multiplies the offset, which must not take an index past 32 bits when no tensor is that large.
  const auto can_join = [&](const Dim& first) {
    const double shift = first.range().high * std::abs(static_cast<double>(a.offset()));
    return (a.is_uniform() || shift < 0x1p28) &&
           static_cast<double>(content(first)) * static_cast<double>(content(divisor)) < 0x1p62;
  };
  if (const Atom* inner = as_atom_of_kind(bare, Atom::Kind::kFloorDiv); inner && can_join(inner->right)) {
    return floor_div(inner->left + inner->right * a.offset(), inner->right * divisor);
  }
  if (const Atom* inner = as_atom_of_kind(a, Atom::Kind::kMod)) {
    if (const auto times = exact_div(inner->right, divisor)) return mod(floor_div(inner->left, divisor), *times);
  }
  const double least = std::max(divisor.range().low, 1.0);
  const double most = std::max(divisor.range().high, 1.0);
  const auto [low, high] = a.range();
  const Range range{std::floor(low / (low < 0 ? least : most)), std::floor(high / (high < 0 ? most : least))};
  return binary_atom(Atom::Kind::kFloorDiv, a, divisor, range);
}

// Replaces `atom`, where it is a factor of a term, by `value`.
Dim replace_factor(const Dim& a, const Atom& atom, const Dim& value) {
  Dim total = a.offset();
  for (const Term& term : a.terms()) {
    Dim product = term.coefficient;
    for (const AtomPtr& factor : term.atoms) product = product * (factor->hash == atom.hash ? value : Dim::of(factor));
    total = total + product;
  }
  return total;
}

}  // namespace

Dim floor_div(const Dim& a, const Dim& divisor) {
  ensure(divisor.is_uniform() && divisor.range().high >= 0, "a divisor is uniform and not negative");
  if (divisor == 0) return 0;
  if (divisor == 1) return a;
  const auto [quotient, remainder] = long_division(a, divisor);
  return quotient + divide_remainder(remainder, divisor);
}

Dim ceil_div(const Dim& a, const Dim& divisor) { return floor_div(a + divisor - 1, divisor); }

Dim mod(const Dim& a, const Dim& divisor) {
  ensure(divisor.is_uniform() && divisor.range().high >= 0, "a divisor is uniform and not negative");
  if (divisor == 0 || divisor == 1) return 0;
  Dim remainder = long_division(a, divisor).remainder;
  if (proves_within(remainder, divisor)) return remainder;
  if (const auto common = find_common_factor(remainder, divisor)) {
    return common->factor * mod(common->high, common->rest) + common->low;
  }
  if (const Atom* inner = as_atom_of_kind(remainder, Atom::Kind::kMod); inner && exact_div(inner->right, divisor)) {
    return mod(inner->left, divisor);
  }
  return binary_atom(Atom::Kind::kMod, remainder, divisor, {0, std::max(divisor.range().high - 1, 0.0)});
}

std::optional<Dim> exact_div(const Dim& a, const Dim& divisor) {
  if (divisor.constant() && divisor.offset() <= 0) return std::nullopt;
  const auto [quotient, remainder] = long_division(a, divisor);
  return remainder == 0 ? std::optional(quotient) : std::nullopt;
}

Dim recombine(const Dim& a) {
  if (a.terms().size() < 2) return a;
  for (const Term& term : a.terms()) {
    for (const AtomPtr& atom : term.atoms) {
      if (atom->kind != Atom::Kind::kMod) continue;
      const Dim joined = replace_factor(a, *atom, atom->left - atom->right * floor_div(atom->left, atom->right));
      if (joined.weight() < a.weight()) return recombine(joined);
    }
  }
  return a;
}

}  // namespace pumice::ir
