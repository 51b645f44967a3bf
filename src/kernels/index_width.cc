#include "kernels/index_width.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "ir/rewrite.h"

namespace pumice::kernels {

using namespace ir;

namespace {

// Half of what an int32 holds, which leaves room to index a tile past the last one.
constexpr double kLimit = 0x1p30;

Range operator*(Range a, Range b) {
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

// The values that indices take at one run's sizes, and the largest magnitude among them and their operands.
// A sum or a product may overflow on its way, since it wraps back.
class Intervals {
 public:
  Intervals(Evaluator& sizes, Dim iterations, int64_t longest_axis)
      : sizes_(sizes), iterations_(std::move(iterations)), longest_axis_(static_cast<double>(longest_axis)) {}

  double largest() const { return largest_; }

  Range of(const Dim& dim) {
    Range sum = point(dim.offset());
    for (const Term& term : dim.terms()) {
      Range product = point(term.coefficient);
      for (const AtomPtr& atom : term.atoms) product = product * of(atom);
      sum = {sum.low + product.low, sum.high + product.high};
    }
    largest_ = std::max({largest_, -sum.low, sum.high});
    return sum;
  }

 private:
  static Range point(int64_t value) { return {static_cast<double>(value), static_cast<double>(value)}; }

  Range of(const AtomPtr& atom) {
    if (const auto known = atoms_.find(atom->hash); known != atoms_.end()) return known->second;
    const Range range = compute(atom);
    return atoms_[atom->hash] = range;
  }

  Range compute(const AtomPtr& atom) {
    if (atom->dependence.is_uniform() && !atom->dependence.iteration) return point(sizes_(Dim::of(atom)));
    const auto up_to = [&](const Dim& extent) { return Range{0, std::max(of(extent).high - 1, 0.0)}; };
    if (atom->kind == Atom::Kind::kSymbol) return up_to(iterations_);  // Dim::iteration().
    if (atom->kind == Atom::Kind::kVariable) return up_to(atom->left);
    if (atom->computed && atom->computed->op() == Op::kCheck) return up_to(atom->computed->dims()[0]);
    if (atom->computed) return {-longest_axis_, longest_axis_};

    const Range a = of(atom->left);
    const Range b = of(atom->right);
    if (atom->kind == Atom::Kind::kMod) return up_to(atom->right);
    if (atom->kind == Atom::Kind::kMin) return {std::min(a.low, b.low), std::min(a.high, b.high)};
    if (atom->kind == Atom::Kind::kMax) return {std::max(a.low, b.low), std::max(a.high, b.high)};
    const Range quotient = a * Range{1 / std::max(b.high, 1.0), 1 / std::max(b.low, 1.0)};
    return {std::floor(quotient.low), std::ceil(quotient.high)};
  }

  Evaluator& sizes_;
  Dim iterations_;
  double longest_axis_;
  double largest_ = 0;
  std::unordered_map<Digest, Range> atoms_;
};

}  // namespace

bool has_narrow_indices(DataType storage, int64_t bytes) {
  // An element counts as at least two bytes, for the same room as above.
  return bytes * std::max(16 / bit_size(storage), 1) < INT32_MAX;
}

IndexWidth index_width(const Graph& graph, const Node& node, Evaluator& sizes, int64_t longest_axis) {
  for (const TensorId id : join(node.inputs(), {node.output})) {
    if (!has_narrow_indices(graph.tensors[id].storage, graph.tensors[id].bytes(sizes))) return IndexWidth::k64;
  }
  Intervals intervals(sizes, node.loop < 0 ? 1 : graph.loops[node.loop].iterations, longest_axis);
  // Kernels count through several loops with one index.
  for (const Index& loops : {node.kept, node.reduced}) intervals.of(element_count(extents_of(loops)));
  for (const Dim& coordinate : node.position) intervals.of(coordinate);
  for (const Expr& part : parts_of(node.expressions())) {
    for (const Dim& dim : part.dims()) intervals.of(dim);
  }
  return intervals.largest() < kLimit ? IndexWidth::k32 : IndexWidth::k64;
}

}  // namespace pumice::kernels
