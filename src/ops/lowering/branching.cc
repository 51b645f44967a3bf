#include "ops/lowering/branching.h"

#include <algorithm>

namespace pumice::ops {

using namespace ir;

namespace {

// Two conditions in one stage need up to four programs. So do two stages with one each, in twice the submissions.
constexpr size_t kMostConditions = 2;

// Finds whether an expression contains a symbol whose number is `first` or higher.
class SymbolSearch {
 public:
  explicit SymbolSearch(size_t first) : first_(static_cast<int>(first)) {}

  bool finds(const Expr& expr) {
    if (!expr.dependence().symbols || !seen_.insert(expr.hash()).second) return false;
    const auto in = [&](const auto& part) { return finds(part); };
    return std::ranges::any_of(expr.operands(), in) || std::ranges::any_of(expr.dims(), in);
  }

 private:
  bool finds(const Dim& dim) {
    return std::ranges::any_of(dim.terms(), [&](const Term& term) {
      return std::ranges::any_of(term.atoms, [&](const AtomPtr& atom) { return finds(*atom); });
    });
  }

  bool finds(const Atom& atom) {
    if (atom.kind == Atom::Kind::kSymbol) return atom.id >= first_;
    if (!seen_.insert(atom.hash).second) return false;
    return atom.computed ? finds(*atom.computed) : finds(atom.left) || finds(atom.right);
  }

  int first_;
  std::unordered_set<Digest> seen_;
};

}  // namespace

bool Branching::decides(const Node& node, TensorId condition) {
  // If's lowering will reject it.
  if (symbols_.value_of(element_count(graph_.tensors[condition].shape)) != 1) return true;
  const bool has_room = conditions_.size() < kMostConditions;
  const auto values =
      host_.elements(condition, has_room ? HostFolder::Inputs::kMayRead : HostFolder::Inputs::kOnlyThoseRead);
  if (!values) return false;
  const Expr& value = values->front();
  if (!reads_data(value)) return true;
  if (!has_room && !conditions_.contains(value.hash())) return false;
  conditions_.insert(value.hash());
  outputs_.insert(outputs_.end(), node.outputs.begin(), node.outputs.end());
  return true;
}

// Whether the condition depends on an input's contents, and not only on sizes. The symbols that stand for contents are
// numbered after all those that stand for sizes.
bool Branching::reads_data(const Expr& condition) const {
  size_t axes = 0;
  for (const Tensor& tensor : graph_.tensors) {
    if (tensor.role != Role::kInput) break;
    axes += tensor.shape.size();
  }
  return SymbolSearch(axes).finds(condition);
}

}  // namespace pumice::ops
