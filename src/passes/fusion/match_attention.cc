// Finds attention by its arithmetic, after fusion has folded every exporter's reshapes, scales and masks into three
// nodes: scores = Contract, weights = Reduce, output = Contract.
#include <algorithm>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "kernels/attention/limits.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/fusion/visible_keys.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

struct Softmax {
  Expr score;
  bool nan_is_zero = false;
};

std::optional<Softmax> as_softmax(const Node& node) {
  const auto* reduce = node.as<Reduce>();
  if (!reduce || reduce->reductions.size() != 2 || node.value.type() != DataType::kFloat32) return std::nullopt;
  const Expr& score = reduce->reductions[0].term;
  const Expr& term = reduce->reductions[1].term;
  if (reduce->reductions[0].combine != Op::kMax || reduce->reductions[1].combine != Op::kAdd) return std::nullopt;
  if (score.type() != DataType::kFloat32) return std::nullopt;
  if (term != exp(score - Expr::result(0, score.type()))) return std::nullopt;

  const Expr weight = term / Expr::result(1, score.type());
  // An fp16 model may take its softmax in fp32 and cast back. That rounding is not worth a dispatch.
  for (const Expr& stored : {weight, cast(weight, DataType::kFloat16)}) {
    if (node.value == stored) return Softmax{score, false};
    if (node.value == where(is_nan(stored), 0, stored)) return Softmax{score, true};
  }
  return std::nullopt;
}

// Such a load, as of one piece of a Concat, may be out of bounds where it is skipped. The kernel would not skip it.
bool is_conditional(const Expr& load, const Expr& root) {
  return std::ranges::any_of(parts_of({root}), [&](const Expr& part) {
    return part.op() == Op::kBranch && std::ranges::count(loads_in({part}), load) != 0;
  });
}

class Matcher {
 public:
  Matcher(const Graph& graph, const DeviceProfile& profile, VisibleKeys& visible_keys)
      : graph_(graph),
        profile_(profile),
        visible_keys_(visible_keys),
        producers_(graph.producers()),
        consumers_(graph.consumers()) {}

  std::optional<Node> match(const Node& output) const {
    const Contract* mix = as_float_product(output);
    if (!mix || mix->lhs.op() != Op::kLoad) return std::nullopt;
    const Dim& key = output.reduced.front();
    const Node* weights = private_producer(mix->lhs);
    const auto softmax = weights ? as_softmax(*weights) : std::nullopt;
    if (!softmax || !normalises_over(*weights, mix->lhs, key)) return std::nullopt;
    const Expr score = Rewriter(weights->position, mix->lhs.dims())(softmax->score);

    for (const Expr& load : loads_in({score})) {
      const Node* scores = private_producer(load);
      const Contract* dot = scores ? as_float_product(*scores) : nullptr;
      if (!dot || loads_of(*weights, load.id()).size() != 1 || is_conditional(load, score)) continue;
      const Dim channel = fresh_variable(join(output.kept, output.reduced), element_count(extents_of(scores->reduced)));
      Rewriter rename = std::move(Rewriter(scores->position, load.dims()).bind(scores->reduced, {channel}));

      Node node = output;
      node.reduced = {key, channel};
      node.primitive = Attention{.query = rename(dot->lhs),
                                 .key = rename(dot->rhs),
                                 .score = replace(score, load, rename(scores->value)),
                                 .values = mix->rhs,
                                 .nan_rows_are_zero = softmax->nan_is_zero,
                                 .half_operands = dot->half_operands && mix->half_operands &&
                                                  kernels::attention::suits_matrix_units(profile_)};
      node.value = replace(output.value, mix->result(), Attention::result(Attention::kOutput));
      node.narrowings =
          node.as<Attention>()->half_operands ? join(scores->narrowings, output.narrowings) : Narrowings();
      node.absorb_origins(*weights);
      node.absorb_origins(*scores);
      if (group_loops(node, key, channel)) return node;
    }
    return std::nullopt;
  }

 private:
  static const Contract* as_float_product(const Node& node) {
    const auto* contract = node.as<Contract>();
    const bool is_simple = node.loop < 0 && node.reduced.size() == 1 && node.reduced.front() != 0;
    return contract && !contract->groups && contract->lhs.type() == DataType::kFloat32 && is_simple ? contract
                                                                                                    : nullptr;
  }

  // The node behind `load`, if nothing else reads it.
  const Node* private_producer(const Expr& load) const {
    if (graph_.tensors[load.id()].role != Role::kIntermediate || consumers_[load.id()].size() != 1) return nullptr;
    const Node& node = graph_.nodes[producers_[load.id()]];
    return node.stores_at_variables() ? &node : nullptr;
  }

  // Whether `key` runs over exactly the axis that the softmax normalises.
  static bool normalises_over(const Node& softmax, const Expr& load, const Dim& key) {
    if (element_count(extents_of(softmax.reduced)) != extents_of({key})[0]) return false;
    for (size_t axis = 0; axis < load.dims().size(); ++axis) {
      const Dim& coordinate = softmax.position[axis];
      const bool reduced = coordinate != 0 && std::ranges::count(softmax.reduced, coordinate) != 0;
      if (reduced ? load.dims()[axis] != key : load.dims()[axis].depends_on(key)) return false;
    }
    return true;
  }

  // Flattens the kept loops to those of AttentionLoops, if the operands have the shape of attention.
  bool group_loops(Node& node, const Dim& key, const Dim& key_channel) const {
    Attention& attention = *node.as<Attention>();
    if (attention.query.depends_on(key)) std::swap(attention.query, attention.key);
    if (attention.query.depends_on(key)) return false;

    Index batch;
    Index queries;
    Index value_channels;
    for (const Dim& variable : node.kept) {
      const bool in_weights = attention.query.depends_on(variable) || attention.key.depends_on(variable) ||
                              attention.score.depends_on(variable);
      const bool in_keys = attention.key.depends_on(variable) || attention.values.depends_on(variable);
      (!in_weights ? value_channels : in_keys ? batch : queries).push_back(variable);
    }
    const auto key_size = extent_of(key_channel).constant();
    const auto value_size = element_count(extents_of(value_channels)).constant();
    if (!key_size || !value_size || std::min(*key_size, *value_size) == 0 ||
        !kernels::attention::takes_heads(profile_, *key_size, *value_size))
      return false;
    attention.visible_keys = visible_keys_.of(node, key);
    merge_loops(node, {batch, queries, value_channels}, {{key}, {key_channel}});
    return true;
  }

  const Graph& graph_;
  const DeviceProfile& profile_;
  VisibleKeys& visible_keys_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> consumers_;
};

}  // namespace

void match_attention(Graph& graph, const DeviceProfile& profile) {
  std::vector<Node> nodes;
  VisibleKeys visible_keys(graph, nodes);
  const Matcher matcher(graph, profile, visible_keys);
  for (Node& node : graph.nodes) {
    if (auto attention = matcher.match(node)) node = *std::move(attention);
    nodes.push_back(node);
  }
  graph.nodes = std::move(nodes);
  remove_dead_nodes(graph);
}

}  // namespace pumice::passes
