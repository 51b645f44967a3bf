#include "passes/fusion/visible_keys.h"

#include <algorithm>

#include "ir/loops.h"
#include "ir/rewrite.h"

namespace pumice::passes {

using namespace ir;

namespace {

// With fewer keys there are only a few blocks, and the wait for a range costs more than it can save.
constexpr int64_t kLeastKeys = 256;

// A key is hidden if its mask is this far below the largest of the row, so a row that is masked throughout keeps all
// of its keys. No two scores are that far apart unless they are about to overflow.
constexpr double kHidingGap = 1e30;
constexpr double kHidingGapOfHalves = 65000;

Expr real(double value) { return cast(value, DataType::kFloat32); }

bool uses_product(const Expr& part) { return std::ranges::count(parts_of({part}), Op::kResult, &Expr::op) != 0; }

// What is added to the product of a query and a key, or put in its place. Nothing if the score has another form.
std::optional<Expr> mask_in(const Expr& score, const Dim& key) {
  if (!uses_product(score)) return score;
  if (!score.depends_on(key)) return real(0);
  const std::vector<Expr>& operands = score.operands();
  if (score.op() == Op::kRoundHalf) {
    const auto mask = mask_in(operands[0], key);
    return mask ? std::optional(cast(*mask, DataType::kFloat16)) : std::nullopt;
  }
  const bool is_sum = score.op() == Op::kAdd || score.op() == Op::kSub;
  const bool is_scaled = (score.op() == Op::kMul || score.op() == Op::kDiv) && operands[1].is_uniform();
  const bool is_chosen = (score.op() == Op::kSelect || score.op() == Op::kBranch) && !uses_product(operands[0]);
  if (!is_sum && !is_scaled && !is_chosen) return std::nullopt;
  std::vector<Expr> masks;
  for (const Expr& operand : operands) {
    const auto mask = mask_in(operand, key);
    if (!mask) return std::nullopt;
    masks.push_back(*mask);
  }
  return ir::apply(score.op(), std::move(masks));
}

// A float16 model masks with the least of that type.
bool is_made_of_halves(const Graph& graph, const Expr& mask) {
  return std::ranges::any_of(parts_of({mask}), [&](const Expr& part) {
    const auto is_least_half = [](const Expr& operand) { return operand.is_constant(-65504); };
    return part.op() == Op::kLoad ? graph.tensors[part.id()].type == DataType::kFloat16
                                  : std::ranges::any_of(part.operands(), is_least_half);
  });
}

bool is_known(const Graph& graph, const Expr& mask) {
  return std::ranges::all_of(loads_in({mask}), [&](const Expr& load) { return graph.tensors[load.id()].is_known(); });
}

}  // namespace

std::optional<Attention::KeyRange> VisibleKeys::of(const Node& attention, const Dim& key) {
  const Attention& own = *attention.as<Attention>();
  const Dim keys = extent_of(key);
  const auto mask = proves_less(keys, kLeastKeys) ? std::nullopt : mask_in(own.score, key);
  if (!mask || !mask->depends_on(key)) return std::nullopt;

  Index rows = attention.kept;
  std::erase_if(rows, [&](const Dim& loop) { return !mask->depends_on(loop); });
  // One that differs for every head is a bias, and is as large as the scores.
  const auto shares_mask = [&](const Dim& loop) { return own.query.depends_on(loop) && !mask->depends_on(loop); };
  if (!is_known(graph_, *mask) && std::ranges::none_of(attention.kept, shares_mask)) return std::nullopt;

  const TensorId distances = search(attention, *mask, rows, key);
  return Attention::KeyRange{cast(Expr::size(keys - 1), DataType::kInt32) - graph_.load(distances, join(rows, {0})),
                             graph_.load(distances, join(rows, {1})) + 1};
}

TensorId VisibleKeys::search(const Node& attention, const Expr& mask, const Index& rows, const Dim& key) {
  const Dim keys = extent_of(key);
  const Shape shape = join(extents_of(rows), {2});
  const Index index = variables_over(shape);
  const Dim own_key = fresh_variable(index, keys);
  const Expr own_mask = Rewriter(join(rows, {key}), join(slice(index, 0, rows.size()), {own_key}))(mask);

  // Each layer checks the same lengths under its own name, which makes no other mask.
  Rewriter without_names([](const Expr& part) {
    return part.op() == Op::kCheck ? std::optional(minimum(part.operands()[0], Expr::size(part.dims()[0])))
                                   : std::nullopt;
  });
  Digest identity = Digest::of_all(without_names(own_mask).hash(), keys.hash());
  for (const Dim& size : shape) identity = Digest::of_all(identity, size.hash());
  if (const auto found = searched_.find(identity); found != searched_.end()) return found->second;

  const double gap = is_made_of_halves(graph_, mask) ? kHidingGapOfHalves : kHidingGap;
  const Expr is_hidden = less(own_mask, Expr::result(0, DataType::kFloat32) - gap);
  const Expr distance = where(below(index.back(), 1), Expr::size(keys - 1 - own_key), Expr::size(own_key));
  const bool is_folded = is_known(graph_, mask) && !mask.dependence().symbols && is_static(join(shape, {keys}));
  const TensorId distances =
      graph_.add_tensor(DataType::kInt32, shape, is_folded ? Role::kFolded : Role::kIntermediate);
  nodes_.push_back(
      {.origins = attention.origins,
       .kept = index,
       .reduced = {own_key},
       .primitive = Reduce{{{Op::kMax, own_mask}, {Op::kMax, where(is_hidden, 0, cast(distance, DataType::kInt32))}}},
       .output = distances,
       .position = index,
       .value = Expr::result(1, DataType::kInt32)});
  return searched_[identity] = distances;
}

}  // namespace pumice::passes
