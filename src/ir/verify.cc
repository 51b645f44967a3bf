#include "ir/verify.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "ir/loops.h"
#include "ir/rewrite.h"

namespace pumice::ir {
namespace {

class NodeVerifier {
 public:
  NodeVerifier(const Graph& graph, const Node& node, const std::vector<bool>& written, std::string_view after)
      : graph_(graph), node_(node), written_(written), after_(after) {}

  void verify() const {
    const uint64_t kept = mask_of(node_.kept);
    const uint64_t reduced = mask_of(node_.reduced);
    require((kept & reduced) == 0, "no variable is both kept and reduced");
    const Scope final = node_.visit([&](const auto& primitive) { return verify(primitive, kept, kept | reduced); });
    check(node_.value, final);
    for (const Dim& coordinate : node_.position) check(Expr::size(coordinate), final);

    require(!written_[node_.output], "a tensor is written once");
    require(node_.position.size() == output().shape.size(), "a store has its tensor's rank");
    require(node_.value.type() == evaluated_as(output().type), "a store has its tensor's type");
    require(std::ranges::is_permutation(output().axis_order, iota(output().shape.size())),
            "a layout orders every axis");
    require(graph_.phase >= Phase::kLaidOut || std::ranges::is_sorted(output().axis_order),
            "a tensor is row-major until layouts are chosen");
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

  // Each checks a primitive, given the variables of the kept loops and of all, and returns the scope of the store.
  Scope verify(const Map& map, uint64_t kept, uint64_t all) const {
    require(all == kept, "a Map reduces nothing");
    if (map.condition) check(*map.condition, {kept});
    require(!node_.is_formula() || node_.position == variables_over(output().shape),
            "a formula stores at its own index");
    return {kept};
  }

  Scope verify(const Reduce& reduce, uint64_t kept, uint64_t all) const {
    int results = 0;
    for (const Reduction& reduction : reduce.reductions) check(reduction.term, {all, results++});
    require(!reduce.condition || (reduce.spreads && graph_.phase == Phase::kPacked),
            "only a norm that is ready to become a kernel has a condition");
    if (reduce.condition) check(*reduce.condition, {all});
    return {reduce.spreads ? all : kept, results};
  }

  Scope verify(const Contract& contract, uint64_t kept, uint64_t all) const {
    int results = contract.has_prologue() ? Contract::kResults : 0;
    if (const auto& layer = contract.hidden_layer) {
      require(contract.statistics.empty(), "a GEMV has one prologue");
      const uint64_t units = mask_of({GemmLoops::of(node_).m, GemmLoops::of(node_).k});
      for (const Expr& operand : {layer->lhs, layer->rhs}) check(operand, {units | mask_of({layer->input})});
      check(layer->value, {units, Contract::kSum + 1});
      ++results;
    }
    for (const Expr& term : contract.statistics) check(term, {all, results++});
    check(contract.lhs, {all, results});
    check(contract.rhs, {all});
    check(contract.condition, {kept});
    if (const auto& groups = contract.groups) {
      for (const Expr& expr : {groups->entry, groups->rows}) check(expr, {mask_of({GemmLoops::of(node_).batch})});
    }
    require(contract.lhs.type() == contract.rhs.type(), "the operands of a Contract have one type");
    if (graph_.phase >= Phase::kFlattened) {
      require(node_.kept.size() == 3 && node_.reduced.size() == 1, "a flattened Contract has the loops of a GEMM");
      const GemmLoops loops = GemmLoops::of(node_);
      require(!contract.lhs.depends_on(loops.n) && !contract.rhs.depends_on(loops.m),
              "only lhs runs along M, and only rhs along N");
      require(contract.lhs.type() != DataType::kInt8, "a flattened Contract takes its int8s in words");
    }
    require(!contract.packed_rhs || graph_.phase >= Phase::kPacked, "weights are packed last");
    require(contract.packed_rhs || !contract.packed_codes, "packed codes are a packed weight");
    return {kept, contract.sums_rows ? Contract::kResults : Contract::kSum + 1};
  }

  Scope verify(const Attention& attention, uint64_t kept, uint64_t all) const {
    require(node_.kept.size() == 3 && node_.reduced.size() == 2, "Attention has five loops");
    for (const Expr& operand : {attention.query, attention.key, attention.values}) check(operand, {all});
    check(attention.score, {all, Attention::kProduct + 1});
    if (const auto& keys = attention.visible_keys) {
      for (const Expr& bound : {keys->begin, keys->end}) check(bound, {kept});
    }
    return {kept, Attention::kOutput + 1};
  }

  Scope verify(const Scan& scan, uint64_t /*kept*/, uint64_t all) const {
    check(scan.element, {all});
    return {all, 1};
  }

  Scope verify(const Sort& sort, uint64_t /*kept*/, uint64_t all) const {
    check(sort.key, {all});
    return {all, 1};
  }

  Scope verify(const Transform& transform, uint64_t kept, uint64_t all) const {
    const TransformLoops loops = TransformLoops::of(node_);
    const Shape sizes{std::ssize(transform.matrix), std::ssize(transform.matrix.at(0))};
    require(
        extents_of({loops.row, loops.source_row}) == sizes && extents_of({loops.column, loops.source_column}) == sizes,
        "a Transform's loops have the sizes of its matrix");
    check(transform.element, {all & ~mask_of({loops.row, loops.column})});
    check(transform.condition, {kept});
    if (const auto& sum = transform.direct_sum) {
      for (const Expr& term : sum->terms) check(term, {mask_of(join(node_.kept, {sum->step}))});
    }
    return {kept, 1};
  }

  const Tensor& output() const { return graph_.tensors[node_.output]; }

  void require(bool condition, const char* rule) const {
    if (!condition)
      fail(Fault::kInternal, "internal error in Pumice at {}, after {}: {}", fmt::join(node_.origins, ", "), after_,
           rule);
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
  std::string_view after_;
};

}  // namespace

void verify(const Graph& graph, std::string_view after) {
  std::vector<bool> written;
  written.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) {
    written.push_back(tensor.role == Role::kInput || tensor.role == Role::kConstant);
  }
  for (const Node& node : graph.nodes) {
    NodeVerifier(graph, node, written, after).verify();
    written[node.output] = true;
  }
}

}  // namespace pumice::ir
