#include "ir/graph.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "ir/codes.h"

namespace pumice::ir {
namespace {

// `Kind`, and const if the node is.
template <typename NodeType, typename Kind>
using Like = std::conditional_t<std::is_const_v<NodeType>, const Kind, Kind>;

// Serves both the const and the mutable walk.
template <typename NodeType, typename Visit>
void for_each_expression(NodeType& node, Visit visit) {
  node.visit(
      [&](Like<NodeType, Map>& map) {
        if (map.condition) visit(*map.condition);
      },
      [&](Like<NodeType, Reduce>& reduce) {
        for (auto& reduction : reduce.reductions) visit(reduction.term);
        if (reduce.condition) visit(*reduce.condition);
      },
      [&](Like<NodeType, Contract>& contract) {
        for (auto* expr : {&contract.lhs, &contract.rhs, &contract.condition}) visit(*expr);
        for (auto& term : contract.statistics) visit(term);
        if (auto& layer = contract.hidden_layer) {
          for (auto* expr : {&layer->lhs, &layer->rhs, &layer->value}) visit(*expr);
        }
        if (!contract.groups) return;
        for (auto* expr : {&contract.groups->entry, &contract.groups->rows}) visit(*expr);
      },
      [&](Like<NodeType, Attention>& attention) {
        for (auto* expr : {&attention.query, &attention.key, &attention.score, &attention.values}) visit(*expr);
        if (!attention.visible_keys) return;
        for (auto* expr : {&attention.visible_keys->begin, &attention.visible_keys->end}) visit(*expr);
      },
      [&](Like<NodeType, Scan>& scan) { visit(scan.element); }, [&](Like<NodeType, Sort>& sort) { visit(sort.key); },
      [&](Like<NodeType, Transform>& transform) {
        for (auto* expr : {&transform.element, &transform.condition}) visit(*expr);
        if (!transform.direct_sum) return;
        for (auto& term : transform.direct_sum->terms) visit(term);
      });
  visit(node.value);
}

}  // namespace

Dim Tensor::offset_of(const Index& index) const {
  return flatten(select(index, axis_order), select(shape, axis_order));
}

Dim Tensor::bytes() const { return ceil_div(element_count(shape) * bit_size(storage), 8); }

int64_t Tensor::bytes(Evaluator& sizes) const {
  // Sizes can come from data, so the product is checked before it is taken exactly.
  constexpr double kMostBytes = 0x1p52;
  double estimate = byte_size(storage);
  for (const Dim& size : shape) estimate *= static_cast<double>(std::max<int64_t>(sizes(size), 1));
  if (estimate > kMostBytes) reject("a tensor of shape {} is above the limit of 2^52 bytes", sizes(shape));
  int64_t bits = bit_size(storage);
  for (const Dim& size : shape) bits *= sizes(size);
  return (bits + 7) / 8;
}

bool Node::is_formula() const { return as<Map>() && !as<Map>()->condition && updated < 0; }

Expr Node::value_at(const Index& index) const { return Rewriter(position, index)(value); }

bool Node::stores_at_variables() const {
  return std::ranges::all_of(position,
                             [](const Dim& coordinate) { return coordinate == 0 || coordinate.is_variable(); });
}

std::vector<Expr> Node::expressions() const {
  std::vector<Expr> all;
  for_each_expression(*this, [&](const Expr& expr) { all.push_back(expr); });
  for (const Dim& coordinate : position) {
    if (coordinate.dependence().device) all.push_back(Expr::size(coordinate));
  }
  return all;
}

std::vector<Expr> Node::loads() const { return loads_in(expressions()); }

std::vector<TensorId> Node::inputs() const {
  std::vector<TensorId> ids;
  if (updated >= 0) ids.push_back(updated);
  for (const Expr& load : loads()) {
    if (std::ranges::find(ids, load.id()) == ids.end()) ids.push_back(load.id());
  }
  return ids;
}

void Node::rewrite(Rewriter& rewriter) {
  for_each_expression(*this, [&](Expr& expr) { expr = rewriter(expr); });
  position = rewriter(position);
}

void Node::absorb_origins(const Node& other) {
  std::vector<std::string> all = other.origins;
  for (std::string& origin : origins) {
    if (std::ranges::find(other.origins, origin) == other.origins.end()) all.push_back(std::move(origin));
  }
  // A chain of views can be of any length, and copying all its names at each link would take quadratic time.
  constexpr ptrdiff_t kKeptAtEachEnd = 128;
  if (std::ssize(all) > 2 * kKeptAtEachEnd) all.erase(all.begin() + kKeptAtEachEnd, all.end() - kKeptAtEachEnd);
  origins = std::move(all);
}

TensorId Graph::add_tensor(DataType type, Shape shape, Role role) {
  std::vector<int> row_major = iota(shape.size());
  tensors.push_back(
      {.type = type, .shape = std::move(shape), .role = role, .storage = type, .axis_order = std::move(row_major)});
  return static_cast<TensorId>(tensors.size() - 1);
}

TensorId Graph::add_constant(std::shared_ptr<const Constant> contents) {
  const TensorId id =
      add_tensor(contents->type(), {contents->shape().begin(), contents->shape().end()}, Role::kConstant);
  tensors[id].identity = contents->identity();
  tensors[id].contents = std::move(contents);
  return id;
}

TensorId Graph::add_map(DataType type, const Shape& shape, const Expr& value, std::vector<std::string> origins) {
  const Index index = variables_over(shape);
  const TensorId output = add_tensor(type, shape);
  nodes.push_back({.origins = std::move(origins),
                   .kept = index,
                   .primitive = Map{},
                   .output = output,
                   .position = index,
                   .value = value});
  return output;
}

Expr Graph::load(TensorId tensor, const Index& index) const {
  const Tensor& source = tensors[tensor];
  if (source.contents && is_static(index)) {
    const int64_t position = source.offset_of(index).offset();
    // Out of bounds on the side of a branch that is never taken.
    if (position < 0 || position >= element_count(source.shape).offset()) return Scalar::from_integer(source.type, 0);
    const std::byte* at = &source.contents->bytes()[position * bit_size(source.type) / 8];
    if (bit_size(source.type) >= 8) return Scalar::read(source.type, at);
    return decode(source.type, code_in_byte(bit_size(source.type), Scalar::read(DataType::kUint8, at), position));
  }
  return Expr::load(tensor, source.type, index);
}

TensorId Graph::home_of(TensorId tensor) const {
  while (tensors[tensor].becomes >= 0) tensor = tensors[tensor].becomes;
  return tensor;
}

std::vector<int> Graph::producers() const {
  std::vector<int> places(tensors.size(), -1);
  for (int place = 0; place < std::ssize(nodes); ++place) places[nodes[place].output] = place;
  return places;
}

std::vector<std::vector<int>> Graph::consumers() const {
  std::vector<std::vector<int>> places(tensors.size());
  for (int place = 0; place < std::ssize(nodes); ++place) {
    for (const TensorId input : nodes[place].inputs()) places[input].push_back(place);
  }
  return places;
}

}  // namespace pumice::ir
