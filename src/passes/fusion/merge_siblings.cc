// Horizontal fusion. Products of one input with several weights, such as attention's queries, keys and values, become
// one product with the weights side by side. Their readers then read slices of its output.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/hash.h"
#include "ir/loops.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"
#include "passes/precision/scale_weights.h"
#include "passes/quantized/dequantization.h"
#include "passes/weights/pack_codes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Keeps every slice aligned for vector loads.
constexpr int64_t kColumnMultiple = 8;
constexpr size_t kMostSiblings = 8;
constexpr double kLargestWeightRatio = 64;  // Between the peaks of siblings' weights.
// More siblings than this, with large results, are taken for one product that the model cut up to save memory.
constexpr size_t kMostProjections = 4;
constexpr int64_t kMostSmallElements = 1 << 18;

struct Sibling {
  const Node* node = nullptr;
  int64_t columns = 0;
  Expr bias;  // For each column.
};

std::optional<Sibling> as_sibling(const Graph& graph, const Node& node) {
  const auto* contract = node.as<Contract>();
  const Tensor& output = graph.tensors[node.output];
  if (!contract || output.role != Role::kIntermediate || !has_fixed_weight(graph, node)) return std::nullopt;
  if (output.in_place || node.loop >= 0 || contract->lhs.type() != DataType::kFloat32) return std::nullopt;
  if (!contract->condition.is_constant(1)) return std::nullopt;
  const GemmLoops loops = GemmLoops::of(node);
  const auto columns = extent_of(loops.n).constant();
  if (loops.batch != 0 || !columns || *columns == 0 || *columns % kColumnMultiple != 0) return std::nullopt;
  if (output.offset_of(node.position) != loops.m * *columns + loops.n) return std::nullopt;

  const Expr sum = contract->result();
  if (node.value == sum) return Sibling{&node, *columns, cast(0, DataType::kFloat32)};
  if (node.value.op() != Op::kAdd || std::ranges::count(node.value.operands(), sum) != 1) return std::nullopt;
  const Expr bias = node.value.operands()[node.value.operands()[0] == sum ? 1 : 0];
  if (!is_weight(graph, bias) || bias.depends_on(loops.m) || std::ranges::count(parts_of({bias}), sum) != 0)
    return std::nullopt;
  return Sibling{&node, *columns, bias};
}

// The merged result has one range check, which sees only its peak. A far smaller sibling could underflow unnoticed.
bool may_share_range_check(const Graph& graph, const Node& a, const Node& b) {
  if (graph.tensors[a.output].narrowings.empty()) return true;
  const auto first = peak_of_weight(graph, a);
  const auto second = peak_of_weight(graph, b);
  return first && second && *first <= kLargestWeightRatio * *second && *second <= kLargestWeightRatio * *first;
}

// Equal for weights that can be packed as one. A quantised one that cannot be packed gets a kind of its own.
Digest kind_of_weight(const Graph& graph, const Node& product, const DeviceProfile& profile) {
  const Expr& weight = product.as<Contract>()->rhs;
  if (!has_fixed_weight(graph, product) || !is_quantized_weight(graph, weight)) return {};
  const auto match = match_dequantization(weight);
  const auto format = match && match->scale ? packed_format(graph, product, profile) : std::nullopt;
  if (!format) return Digest::of_all(product.output);
  return Digest::of_all(match->code.type(), format->bits, format->block, format->zero_point.value_or(-1));
}

class Merger {
 public:
  explicit Merger(Graph& graph) : graph_(graph) {}

  void merge(const std::vector<Sibling>& siblings) {
    int64_t columns = 0;
    for (const Sibling& sibling : siblings) columns += sibling.columns;
    Node merged = *siblings[0].node;
    GemmLoops loops = GemmLoops::of(merged);
    const Dim column = loops.n = Dim::variable(loops.n.as_atom()->id, columns);
    loops.assign_to(merged);
    merged.output = graph_.add_tensor(graph_.tensors[merged.output].type, extents_of({loops.m, column}));
    graph_.tensors[merged.output].storage = graph_.tensors[siblings[0].node->output].storage;
    graph_.tensors[merged.output].why_wide = graph_.tensors[siblings[0].node->output].why_wide;
    merged.position = {loops.m, column};
    merged.narrowings.clear();

    Expr weight = 0;
    Expr bias = 0;
    int64_t first = 0;
    for (const Sibling& sibling : siblings) {
      Rewriter shift({GemmLoops::of(*sibling.node).n}, {column - first});
      const Expr is_later = !below(column, first);
      weight = choose_weight(is_later, shift(sibling.node->as<Contract>()->rhs), weight);
      bias = branch(is_later, shift(sibling.bias), bias);
      slices_[sibling.node->output] = {merged.output, first, sibling.columns};
      merged.absorb_origins(*sibling.node);
      merged.narrowings = join(std::move(merged.narrowings), sibling.node->narrowings);
      Narrowings& of_result = graph_.tensors[merged.output].narrowings;
      of_result = join(std::move(of_result), graph_.tensors[sibling.node->output].narrowings);
      first += sibling.columns;
    }
    const TensorId biases =
        add_folded(graph_, merged, {columns}, Rewriter({column}, variables_over({columns}))(bias), DataType::kFloat32);
    merged.as<Contract>()->rhs = weight;
    merged.value = merged.as<Contract>()->result() + graph_.load(biases, {column});
    place(std::move(merged));
  }

  void place(Node node) {
    Rewriter redirect([&](const Expr& part) -> std::optional<Expr> {
      const auto found = part.op() == Op::kLoad ? slices_.find(part.id()) : slices_.end();
      if (found == slices_.end()) return std::nullopt;
      const auto& [tensor, first, columns] = found->second;
      const Dim offset = graph_.offset_of(part);
      return graph_.load(tensor, {floor_div(offset, columns), mod(offset, columns) + first});
    });
    node.rewrite(redirect);
    graph_.nodes.push_back(std::move(node));
  }

  bool has_merged(const Node& node) const { return slices_.contains(node.output); }

 private:
  struct Slice {
    TensorId tensor = -1;
    int64_t first = 0;
    int64_t columns = 0;
  };

  Graph& graph_;
  std::unordered_map<TensorId, Slice> slices_;
};

}  // namespace

void merge_siblings(Graph& graph, const DeviceProfile& profile) {
  put_folded_nodes_first(graph);  // So that every sibling's weight exists where the first sibling stands.
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  const auto family_of = [&](const Node& node) {
    const Tensor& output = graph.tensors[node.output];
    const GemmLoops loops = GemmLoops::of(node);
    return Digest::of_all(node.as<Contract>()->lhs.hash(), loops.m.hash(), loops.k.hash(),
                          node.as<Contract>()->half_operands, output.type, output.storage,
                          kind_of_weight(graph, node, profile));
  };
  std::map<Digest, std::vector<Sibling>> families;
  for (const Node& node : nodes) {
    const auto sibling = as_sibling(graph, node);
    if (!sibling) continue;
    std::vector<Sibling>& family = families[family_of(node)];
    if (family.empty() || (family.size() < kMostSiblings && may_share_range_check(graph, *family[0].node, node)))
      family.push_back(*sibling);
  }
  std::erase_if(families, [&](const auto& entry) {
    const std::vector<Sibling>& family = entry.second;
    return family.size() > kMostProjections &&
           !proves_at_most(element_count(graph.tensors[family[0].node->output].shape), kMostSmallElements);
  });

  Merger merger(graph);
  for (const Node& node : nodes) {
    const auto family = node.as<Contract>() ? families.find(family_of(node)) : families.end();
    if (family != families.end() && family->second.size() > 1 && family->second[0].node == &node)
      merger.merge(family->second);
    if (!merger.has_merged(node)) merger.place(node);
  }
}

}  // namespace pumice::passes
