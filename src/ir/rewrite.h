// Walks and rebuilds expressions, and the indices inside them. A shared part is visited once.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/expr.h"

namespace pumice::ir {

// Replaces variables, all at once, and whatever expressions a rule picks. The result is simplified again.
class Rewriter {
 public:
  // Sees each expression after its parts have been rewritten.
  using Rule = std::function<std::optional<Expr>(const Expr&)>;

  Rewriter() = default;
  explicit Rewriter(Rule rule) : rule_(std::move(rule)) {}
  Rewriter(const Index& variables, const Index& values) { bind(variables, values); }

  // Constants among `variables` stand for axes of size 1, and are passed over.
  Rewriter& bind(const Index& variables, const Index& values);
  // Binds `variables` so that together they count up, the last one fastest, as `position` does.
  Rewriter& bind_flat(const Index& variables, const Dim& position);

  Expr operator()(const Expr& expr);
  Dim operator()(const Dim& dim);
  Index operator()(const Index& index);

 private:
  bool may_change(const Dependence& dependence) const;
  Dim rewrite(const AtomPtr& atom);

  Rule rule_;
  uint64_t bound_ = 0;
  std::unordered_map<int, Dim> values_;
  std::unordered_map<Digest, Expr> exprs_;
  std::unordered_map<Digest, Dim> atoms_;
};

// `expr` with `to` wherever `from` stood.
Expr replace(const Expr& expr, const Expr& from, const Expr& to);

// The distinct parts of the roots that are not uniform, operands before their users.
std::vector<Expr> parts_of(const std::vector<Expr>& roots);
std::vector<Expr> loads_in(const std::vector<Expr>& roots);
// The largest parts that depend on device data and that `is_wanted` picks, leaving out what a branch may skip.
std::vector<Expr> certain_parts(const std::vector<Expr>& roots, const std::function<bool(const Expr&)>& is_wanted);

// Whether the `width` values of `component` take `offset` through one aligned vector.
bool is_vector_access(const Dim& offset, const Dim& component, int width);

}  // namespace pumice::ir
