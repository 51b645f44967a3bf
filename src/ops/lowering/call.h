// What a lowering works with: the node's inputs and attributes, branches on sizes, and ways to make tensors.
//
// A lowering computes no values. It writes formulas for its outputs' elements, over sizes and indices that are symbolic
// (Dim), so that the program serves many input shapes.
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
#include "ir/symbols.h"
#include "ops/model.h"

namespace pumice::ops {

class HostFolder;

using ir::DataType;
using ir::Dim;
using ir::Expr;
using ir::Index;
using ir::Op;
using ir::Shape;

// A tensor of the graph that is being built. `x({i, j})` is the expression that loads one of its elements.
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

// Gives the expression for the element at an index. A Value converts to one.
using Formula = std::function<Expr(const Index&)>;

// What a lowering returns: either the node's outputs, or other nodes to lower in its place (see composition.h).
struct Outputs {
  Outputs(Value only) : values{std::move(only)} {}             // NOLINT(google-explicit-constructor)
  Outputs(std::vector<Value> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  Outputs(Model instead) : replacement(std::move(instead)) {}  // NOLINT(google-explicit-constructor)

  std::vector<Value> values;
  Model replacement;  // Only its nodes and constants are used.
};

// Thrown when a lowering needs a value on the host that the device has yet to compute. The node then waits for the next
// stage, where its lowering starts again.
struct AwaitsDevice : std::exception {};

// One node that is being lowered.
class Call {
 public:
  Call(const Node& node, std::vector<std::optional<Value>> inputs, ir::Graph& graph, ir::Symbols& symbols,
       HostFolder& host)
      : node_(node), site_(describe(node)), inputs_(std::move(inputs)), graph_(graph), symbols_(symbols), host_(host) {}

  const Node& node() const { return node_; }
  // Names the node in errors and profiles.
  const std::string& site() const { return site_; }
  int version() const { return node_.version; }
  bool has_input(size_t i) const { return i < inputs_.size() && inputs_[i]; }
  const Value& input(size_t i) const;
  std::vector<Value> inputs() const;
  // Loads an input that must have exactly one element.
  Expr scalar(size_t i);
  bool wants_output(size_t i) const { return i < node_.outputs.size() && !node_.outputs[i].empty(); }

  // An attribute. `find` gives nothing if the node lacks it, `get` rejects the node, and the others have a default.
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

  // The data type that an integer attribute names, by ONNX's numbering.
  DataType type(std::string_view attribute, DataType fallback) const;

  // An input's elements as expressions that the host can evaluate, for those that decide a shape. They may be symbolic.
  // If only the device can compute them, these throw AwaitsDevice.
  std::vector<Expr> host_values(size_t input);
  Expr host_scalar(size_t input);
  Dim host_size(size_t input);
  std::vector<Dim> host_sizes(size_t input);
  // The same as plain numbers, for what decides a rank or an axis. They are pinned, as by `pin`.
  std::vector<int64_t> host_constants(size_t input);
  // A list that was an attribute in older versions of the operator, and is an input in newer ones.
  std::optional<std::vector<int64_t>> attribute_or_input(std::string_view attribute, size_t input);

  // Checks an axis against the rank, and counts a negative one from the end. A list may not name an axis twice.
  int axis(int64_t axis, int rank) const;
  std::vector<int> axes(const std::vector<int64_t>& axes, int rank) const;

  // Branches on sizes. The answer is that for the run being compiled. It is recorded as a guard, so that a run with the
  // other answer gets another program.
  bool holds(const Expr& condition) { return symbols_.holds(condition); }
  bool at_most(const Dim& a, const Dim& b) { return holds(less_equal(Expr::size(a), Expr::size(b))); }
  bool equals(const Dim& a, const Dim& b) { return holds(equal(Expr::size(a), Expr::size(b))); }
  // This run's value of a size, guarded to be exactly that. It is a last resort: each new value needs a new program.
  int64_t pin(const Dim& size) { return symbols_.pin(size, site_); }
  // This run's value of a size, with no guard. It is for error messages only. Even a choice that is correct either way
  // needs a guard, or a result's last bits would depend on which sizes the session met first.
  int64_t value_of(const Dim& size) const { return symbols_.value_of(size); }

  // Rejects an invalid node. The user's error message also gets the node's name and the shapes of its inputs.
  template <typename... Args>
  static void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
    if (!condition) reject(message, std::forward<Args>(args)...);
  }
  // Rejects the node unless two sizes are equal, and returns the simpler expression. `what` names them, in the plural.
  Dim unify(const Dim& a, const Dim& b, std::string_view what);
  // NumPy's broadcasting: the shape that two shapes broadcast to, and `value` read as if it had such a shape.
  Shape broadcast(const Shape& a, const Shape& b);
  Formula broadcast_to(const Value& value, const Shape& shape);

  // A new tensor whose elements `formula` gives. It needs no dispatch of its own if it fuses into its readers.
  Value map(DataType type, const Shape& shape, const Formula& formula);
  Value constant(ConstantPtr contents) { return Value::of(graph_, graph_.add_constant(std::move(contents))); }
  // Adds a node, and makes its output tensor. Lowerings call it through NodeBuilder.
  Value add(ir::Node node, DataType type, const Shape& shape);

  // The tensors that this lowering makes from here on stay in fp32, even under precision=fp16.
  void keep_precision() { keeps_precision_ = true; }

  // A state is a tensor that NodeBuilder::update then changes in place. `formula` gives its initial contents. Those are
  // overwritten, so only the nodes of the loop that updates it may read it.
  Value state(DataType type, const Shape& shape, const Formula& formula);
  // A state that `formula` copies from the KV cache `past`. The copy is skipped in a run where the user binds one
  // buffer as both the past and the present cache.
  Value continued(const Value& past, const Shape& shape, const Formula& formula);
  // A loop on the device: `body` is called once, and the nodes that it adds run `iterations` times. After the loop,
  // only the states that they have updated may be read. Loops do not nest.
  void repeat(const Dim& iterations, const std::function<void(const Dim& iteration)>& body);

 private:
  Shape checked(const Shape& shape) const;

  const Node& node_;
  std::string site_;
  std::vector<std::optional<Value>> inputs_;
  ir::Graph& graph_;
  ir::Symbols& symbols_;
  HostFolder& host_;
  int loop_ = -1;
  bool keeps_precision_ = false;
};

}  // namespace pumice::ops
