// What an operator's lowering works with: its inputs and attributes, sizes to branch on, and ways to make tensors.
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ir/graph.h"
#include "ops/host_folder.h"
#include "ops/model.h"
#include "ops/symbols.h"

namespace pumice::ops {

using ir::DataType;
using ir::Dim;
using ir::Expr;
using ir::Index;
using ir::Op;
using ir::Shape;

// A tensor, which reads like a function of its index.
struct Value {
  const ir::Graph* graph = nullptr;
  ir::TensorId id = -1;
  DataType type{};
  Shape shape;

  static Value of(const ir::Graph& graph, ir::TensorId id) {
    return {&graph, id, graph.tensors[id].type, graph.tensors[id].shape};
  }
  int rank() const { return static_cast<int>(shape.size()); }
  Expr operator()(const Index& index) const { return graph->load(id, index); }
};

using Formula = std::function<Expr(const Index&)>;

// What a lowering returns: the node's outputs, or other nodes to lower in its place.
struct Outputs {
  Outputs(Value only) : values{std::move(only)} {}             // NOLINT(google-explicit-constructor)
  Outputs(std::vector<Value> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  Outputs(Model instead) : replacement(std::move(instead)) {}  // NOLINT(google-explicit-constructor)

  std::vector<Value> values;
  Model replacement;  // Only its nodes and constants count.
};

// Thrown when a lowering needs values on the host that the device has yet to compute. It ends a stage.
struct AwaitsDevice : std::exception {};

// How errors and profiles name a node.
std::string describe(const Node& node);

class Call {
 public:
  Call(const Node& node, std::vector<std::optional<Value>> inputs, ir::Graph& graph, Symbols& symbols, HostFolder& host)
      : node_(node), site_(describe(node)), inputs_(std::move(inputs)), graph_(graph), symbols_(symbols), host_(host) {}

  const Node& node() const { return node_; }
  const std::string& site() const { return site_; }
  int version() const { return node_.version; }
  bool has_input(size_t i) const { return i < inputs_.size() && inputs_[i]; }
  const Value& input(size_t i) const;
  std::vector<Value> inputs() const;
  // The only element of an input.
  Expr scalar(size_t i);
  bool wants_output(size_t i) const { return i < node_.outputs.size() && !node_.outputs[i].empty(); }

  template <typename T>
  std::optional<T> find(std::string_view attribute) const {
    const Attribute* given = node_.find(attribute);
    if (!given) return std::nullopt;
    require(std::holds_alternative<T>(*given), "attribute {} has the wrong type", attribute);
    return std::get<T>(*given);
  }
  template <typename T>
  T get(std::string_view attribute) const {
    auto value = find<T>(attribute);
    require(value.has_value(), "attribute {} is missing", attribute);
    return *std::move(value);
  }
  int64_t integer(std::string_view attribute, int64_t fallback) const {
    return find<int64_t>(attribute).value_or(fallback);
  }
  bool flag(std::string_view attribute, bool fallback = false) const {
    return integer(attribute, fallback ? 1 : 0) != 0;
  }
  float real(std::string_view attribute, float fallback) const { return find<float>(attribute).value_or(fallback); }
  std::string text(std::string_view attribute, const char* fallback) const {
    return find<std::string>(attribute).value_or(fallback);
  }

  // The type that an attribute names by its ONNX number.
  DataType type(std::string_view attribute, DataType fallback) const;

  // An input's elements, as the host knows them.
  std::vector<Expr> host_values(size_t input);
  Expr host_scalar(size_t input);
  Dim host_size(size_t input);
  std::vector<Dim> host_sizes(size_t input);
  // The same, pinned, for what decides a rank or an axis.
  std::vector<int64_t> host_constants(size_t input);
  // A list that was an attribute in older versions of the operator, and is an input in newer ones.
  std::optional<std::vector<int64_t>> attribute_or_input(std::string_view attribute, size_t input);

  // An axis counted from the end if it is negative, and checked. A list may not repeat one.
  int axis(int64_t axis, int rank) const;
  std::vector<int> axes(const std::vector<int64_t>& axes, int rank) const;

  // Branches on sizes: this run's values decide, and the condition becomes a guard.
  bool holds(const Expr& condition) { return symbols_.holds(condition); }
  bool at_most(const Dim& a, const Dim& b) { return holds(less_equal(Expr::size(a), Expr::size(b))); }
  bool equals(const Dim& a, const Dim& b) { return holds(equal(Expr::size(a), Expr::size(b))); }
  int64_t pin(const Dim& size) { return symbols_.pin(size, site_); }
  // For messages only. Even a choice that is right either way needs a guard, or results would depend on earlier runs.
  int64_t value_of(const Dim& size) const { return symbols_.value_of(size); }

  // The caller's error also gets the node's name and its inputs' shapes.
  template <typename... Args>
  static void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
    if (!condition) reject(message, std::forward<Args>(args)...);
  }
  // The simpler of two sizes that must be equal. `what` names them, in the plural.
  Dim unify(const Dim& a, const Dim& b, std::string_view what);
  Shape broadcast(const Shape& a, const Shape& b);
  Formula broadcast_to(const Value& value, const Shape& shape);

  Value map(DataType type, const Shape& shape, const Formula& formula);
  Value constant(ConstantPtr contents) { return Value::of(graph_, graph_.add_constant(std::move(contents))); }
  // Adds a node that lacks only its output and origin. NodeBuilder is the way to make one.
  Value add(ir::Node node, DataType type, const Shape& shape);

  // The tensors made from here on stay in fp32 under precision=fp16.
  void keep_precision() { keeps_precision_ = true; }

  // A tensor for NodeBuilder::update to start from. Nothing else may read it, outside the loop that updates it.
  Value state(DataType type, const Shape& shape, const Formula& formula);
  // A state that `formula` fills from the cache `past`. If the user binds one buffer as both, it is left as it is.
  Value continued(const Value& past, const Shape& shape, const Formula& formula);
  // The nodes that `body` adds run `steps` times. Only their updates may be read afterwards.
  void repeat(const Dim& steps, const std::function<void(const Dim& step)>& body);

 private:
  Shape checked(const Shape& shape) const;

  const Node& node_;
  std::string site_;
  std::vector<std::optional<Value>> inputs_;
  ir::Graph& graph_;
  Symbols& symbols_;
  HostFolder& host_;
  int loop_ = -1;
  bool keeps_precision_ = false;
};

}  // namespace pumice::ops
