#include "ir/verify.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "ir/rewrite.h"

namespace pumice::ir {
namespace {

class NodeVerifier {
 public:
  NodeVerifier(const Graph& graph, const Node& node, const std::vector<bool>& written)
      : graph_(graph), node_(node), written_(written) {}

  void verify() const {
    const uint64_t kept = mask_of(node_.kept);
    const uint64_t reduced = mask_of(node_.reduced);
    require((kept & reduced) == 0, "no variable is both kept and reduced");
    Scope inner{.variables = kept | reduced};
    Scope final{.variables = kept, .results = 1};

    if (const auto* map = node_.as<Map>()) {
      require(reduced == 0, "a Map reduces nothing");
      final.results = 0;
      if (map->condition) check(*map->condition, final);
      require(!node_.is_formula() || node_.position == variables_over(output().shape),
              "a formula stores at its own index");
    } else if (const auto* reduce = node_.as<Reduce>()) {
      for (const Reduce::Step& step : reduce->steps) {
        check(step.term, inner);
        ++inner.results;
      }
      final = reduce->spreads ? inner : Scope{.variables = kept, .results = inner.results};
    } else if (const auto* contract = node_.as<Contract>()) {
      check(contract->lhs, inner);
      check(contract->rhs, inner);
      require(contract->lhs.type() == contract->rhs.type(), "the operands of a Contract have one type");
      if (contract->sums_rows) final.results = 3;
    } else if (const auto* attention = node_.as<Attention>()) {
      require(node_.kept.size() == 3 && node_.reduced.size() == 2, "Attention has five loops");
      for (const Expr& operand : {attention->query, attention->key, attention->values}) check(operand, inner);
      check(attention->score, {.variables = inner.variables, .results = 1});
      final.results = 2;
    } else if (const auto* scan = node_.as<Scan>()) {
      check(scan->element, inner);
      final.variables = inner.variables;
    } else if (const auto* sort = node_.as<Sort>()) {
      check(sort->key, inner);
      final.variables = inner.variables;
    }
    check(node_.value, final);
    for (const Dim& coordinate : node_.position) check(Expr::size(coordinate), final);

    require(!written_[node_.output], "a tensor is written once");
    require(node_.position.size() == output().shape.size(), "a store has its tensor's rank");
    require(node_.value.type() == evaluated_as(output().type), "a store has its tensor's type");
    require(std::ranges::is_permutation(output().axis_order, iota(output().shape.size())),
            "a layout orders every axis");
    if (node_.updated >= 0) {
      const Tensor& before = graph_.tensors[node_.updated];
      require(written_[node_.updated] && before.becomes == node_.output,
              "an update follows the tensor that it replaces");
      require(before.storage == output().storage && before.axis_order == output().axis_order,
              "an update keeps the layout");
    }
    if (output().role == Role::kOutput) {
      require(output().storage == output().type && std::ranges::is_sorted(output().axis_order), "an output is dense");
    }
  }

 private:
  // What an expression may refer to.
  struct Scope {
    uint64_t variables = 0;
    int results = 0;
  };

  const Tensor& output() const { return graph_.tensors[node_.output]; }

  void require(bool condition, const char* rule) const {
    if (!condition) fail(Fault::kInternal, "internal error in Pumice at {}: {}", fmt::join(node_.origins, ", "), rule);
  }

  uint64_t mask_of(const Index& variables) const {
    uint64_t mask = 0;
    for (const Dim& variable : variables) {
      require(variable == 0 || variable.is_variable(), "a node loops over variables");
      require((mask & variable.dependence().variables) == 0, "a variable is listed once");
      mask |= variable.dependence().variables;
    }
    return mask;
  }

  void check(const Expr& root, const Scope& scope) const {
    require((root.dependence().variables & ~scope.variables) == 0, "every variable is in scope");
    for (const Expr& part : parts_of({root})) {
      if (part.op() == Op::kResult) require(part.id() < scope.results, "a result is finished before it is used");
      if (part.op() != Op::kLoad) continue;
      const Tensor& source = graph_.tensors.at(part.id());
      require(written_[part.id()], "a tensor is written before it is read");
      require(source.is_known() || !output().is_known(), "a folded tensor is made of known ones");
      require(part.dims().size() == source.shape.size(), "a load has its tensor's rank");
      const bool is_word = part.type() == DataType::kUint32 && bit_size(source.storage) == 8;
      require(part.type() == evaluated_as(source.type) || is_word, "a load has its tensor's type");
    }
  }

  const Graph& graph_;
  const Node& node_;
  const std::vector<bool>& written_;
};

}  // namespace

void verify(const Graph& graph) {
  std::vector<bool> written;
  written.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) {
    written.push_back(tensor.role == Role::kInput || tensor.role == Role::kConstant);
  }
  for (const Node& node : graph.nodes) {
    NodeVerifier(graph, node, written).verify();
    written[node.output] = true;
  }
}

}  // namespace pumice::ir
