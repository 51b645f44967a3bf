#include "ir/strides.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace pumice::ir {
namespace {

constexpr double kTypicalFreeSize = 64;
constexpr double kNever = std::numeric_limits<double>::infinity();

double typical_value(const Dim& size) {
  auto total = static_cast<double>(size.offset());
  for (const Term& term : size.terms()) {
    total += static_cast<double>(term.coefficient) * std::pow(kTypicalFreeSize, term.atoms.size());
  }
  return std::abs(total);
}

}  // namespace

double typical_stride(const Dim& offset, const Dim& variable) {
  double least = kNever;
  for (const auto& [scale, varying] : split_uniform(offset).parts) {
    if (varying.depends_on(variable)) least = std::min(least, typical_value(scale));
  }
  return least;
}

double typical_period(const Dim& coordinate, const Dim& variable) {
  double least = kNever;
  for (const Term& term : coordinate.terms()) {
    for (const AtomPtr& atom : term.atoms) {
      if ((atom->dependence.variables & variable.dependence().variables) == 0) continue;
      const bool divides = atom->kind == Atom::Kind::kFloorDiv;
      const double inner = divides || atom->kind == Atom::Kind::kMod ? typical_period(atom->left, variable) : 1;
      least = std::min(least, divides ? inner * typical_value(atom->right) : inner);
    }
  }
  return least;
}

Dim innermost(const Index& loops) {
  const auto found = std::find_if(loops.rbegin(), loops.rend(), [](const Dim& loop) { return loop != 0; });
  return found == loops.rend() ? 0 : *found;
}

int loops_that_move(const Expr& load) { return std::popcount(load.dependence().variables); }

}  // namespace pumice::ir
