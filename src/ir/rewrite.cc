#include "ir/rewrite.h"

#include <unordered_set>

#include "base/error.h"

namespace pumice::ir {
namespace {

class Collector {
 public:
  void visit(const Expr& expr) {
    if (expr.is_uniform() || !seen_.insert(expr.hash()).second) return;
    for (const Expr& operand : expr.operands()) visit(operand);
    for (const Dim& dim : expr.dims()) visit(dim);
    parts.push_back(expr);
  }

  std::vector<Expr> parts;

 private:
  void visit(const Dim& dim) {
    for (const Term& term : dim.terms()) {
      for (const AtomPtr& atom : term.atoms) {
        if (atom->dependence.is_uniform() || !seen_.insert(atom->hash).second) continue;
        if (atom->computed) visit(*atom->computed);
        visit(atom->left);
        visit(atom->right);
      }
    }
  }

  std::unordered_set<Digest> seen_;
};

}  // namespace

Rewriter& Rewriter::bind(const Index& variables, const Index& values) {
  ensure(variables.size() == values.size(), "each variable has a value");
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].constant()) continue;
    values_[variables[i].as_atom()->id] = values[i];
    bound_ |= variables[i].dependence().variables;
  }
  return *this;
}

Rewriter& Rewriter::bind_flat(const Index& variables, const Dim& position) {
  return bind(variables, unflatten(position, extents_of(variables)));
}

bool Rewriter::may_change(const Dependence& dependence) const {
  return (dependence.variables & bound_) != 0 || (rule_ && !dependence.is_uniform());
}

Expr Rewriter::operator()(const Expr& expr) {
  if (!may_change(expr.dependence())) return expr;
  if (const auto known = exprs_.find(expr.hash()); known != exprs_.end()) return known->second;

  Expr result = [&] {
    Expr::Parts parts = expr.parts();
    for (Expr& operand : parts.operands) {
      operand = (*this)(operand);
      // The other side of a settled branch may load out of bounds, so the rule must not see it.
      if (parts.op == Op::kBranch && &operand == parts.operands.data() && operand.constant()) {
        return (*this)(parts.operands[operand.is_constant(1) ? 1 : 2]);
      }
    }
    parts.dims = (*this)(parts.dims);
    const bool unchanged = parts.operands == expr.operands() && parts.dims == expr.dims();
    const Expr rebuilt = unchanged ? expr : Expr::make(std::move(parts));
    // Folding may leave just an operand, which the rule has seen.
    return rule_ && rebuilt.op() == expr.op() ? rule_(rebuilt).value_or(rebuilt) : rebuilt;
  }();
  return exprs_.emplace(expr.hash(), std::move(result)).first->second;
}

Dim Rewriter::operator()(const Dim& dim) {
  if (!may_change(dim.dependence())) return dim;
  Dim total = dim.offset();
  for (const Term& term : dim.terms()) {
    Dim product = term.coefficient;
    for (const AtomPtr& atom : term.atoms) product = product * rewrite(atom);
    total = total + product;
  }
  return total == dim ? dim : recombine(total);
}

Index Rewriter::operator()(const Index& index) {
  Index result;
  result.reserve(index.size());
  for (const Dim& dim : index) result.push_back((*this)(dim));
  return result;
}

Dim Rewriter::rewrite(const AtomPtr& atom) {
  const bool affected = (atom->dependence.variables & bound_) != 0 || (rule_ && atom->dependence.device);
  if (!affected) return Dim::of(atom);
  if (const auto known = atoms_.find(atom->hash); known != atoms_.end()) return known->second;
  Dim result = [&] {
    switch (atom->kind) {
      case Atom::Kind::kVariable: return values_.at(atom->id);
      case Atom::Kind::kFloorDiv: return floor_div((*this)(atom->left), atom->right);
      case Atom::Kind::kMod: return mod((*this)(atom->left), atom->right);
      case Atom::Kind::kMin: return min((*this)(atom->left), (*this)(atom->right));
      case Atom::Kind::kMax: return max((*this)(atom->left), (*this)(atom->right));
      default: return Dim::of((*this)(*atom->computed));
    }
  }();
  return atoms_.emplace(atom->hash, std::move(result)).first->second;
}

Expr replace(const Expr& expr, const Expr& from, const Expr& to) {
  return Rewriter([&](const Expr& part) { return part == from ? std::optional(to) : std::nullopt; })(expr);
}

std::vector<Expr> parts_of(const std::vector<Expr>& roots) {
  Collector collector;
  for (const Expr& root : roots) collector.visit(root);
  return std::move(collector.parts);
}

std::vector<Expr> loads_in(const std::vector<Expr>& roots) {
  std::vector<Expr> parts = parts_of(roots);
  std::erase_if(parts, [](const Expr& part) { return part.op() != Op::kLoad; });
  return parts;
}

std::vector<Expr> certain_parts(const std::vector<Expr>& roots, const std::function<bool(const Expr&)>& is_wanted) {
  std::unordered_set<Digest> seen;
  std::vector<Expr> found;
  for (std::vector<Expr> pending(roots.rbegin(), roots.rend()); !pending.empty();) {
    const Expr part = std::move(pending.back());
    pending.pop_back();
    if (!part.dependence().device || !seen.insert(part.hash()).second) continue;
    if (is_wanted(part)) {
      found.push_back(part);
    } else if (part.op() != Op::kBranch) {
      pending.insert(pending.end(), part.operands().rbegin(), part.operands().rend());
    }
  }
  return found;
}

bool is_vector_access(const Dim& offset, const Dim& component, int width) {
  const Dim first = offset - component;
  return !first.depends_on(component) && exact_div(first, width).has_value();
}

}  // namespace pumice::ir
