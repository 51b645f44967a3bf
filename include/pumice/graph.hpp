// A C++20 face for graph.h, which documents the calls behind it. It is all inline, so it needs no particular compiler.
//
//   pumice::Graph graph(21);
//   const auto x = graph.input(PUMICE_FLOAT32, {1, 3, {"height", 360}, {"width", 640}});
//   const auto y = relu(conv(x, graph.constant(weights, {16, 3, 3, 3}), {.pads = {1, 1, 1, 1}}));
//   const pumice::Executable executable = graph.compile({y}, {{"precision", "fp16"}});
//
// Copies of an object share it. Every failure throws pumice::Failure.
#pragma once

#include <algorithm>
#include <concepts>
#include <iterator>
#include <limits>
#include <memory>
#include <ranges>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "graph.h"

namespace pumice {

class Failure : public std::runtime_error {
 public:
  Failure(PumiceResult why, const char* message) : std::runtime_error(message), result(why) {}
  PumiceResult result;
};

inline void check(PumiceResult result) {
  if (result != PUMICE_OK) throw Failure(result, PumiceLastError());
}

using Sizes = std::vector<int64_t>;

namespace detail {

inline PumiceShape shape_of(const Sizes& sizes) {
  if (sizes.size() > PUMICE_MAX_RANK) throw Failure(PUMICE_INVALID_ARGUMENT, "a tensor has too many axes");
  PumiceShape shape{static_cast<int32_t>(sizes.size()), {}};
  std::ranges::copy(sizes, shape.sizes);
  return shape;
}

inline Sizes sizes_of(const PumiceShape& shape) { return {shape.sizes, shape.sizes + shape.rank}; }

template <typename T>
constexpr PumiceType type_of() {
  if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? PUMICE_FLOAT32 : PUMICE_FLOAT64;
  } else if constexpr (std::same_as<T, bool>) {
    return PUMICE_BOOL;
  } else if constexpr (std::signed_integral<T>) {
    return sizeof(T) == 1 ? PUMICE_INT8 : sizeof(T) == 2 ? PUMICE_INT16 : sizeof(T) == 4 ? PUMICE_INT32 : PUMICE_INT64;
  } else {
    static_assert(std::unsigned_integral<T>, "give the type of these elements");
    return sizeof(T) == 1 ? PUMICE_UINT8 : sizeof(T) == 2 ? PUMICE_UINT16 : sizeof(T) == 4 ? PUMICE_UINT32 : PUMICE_UINT64;
  }
}

template <typename... T>
bool fits_one_of(double number, PumiceType type) {
  return ((type == type_of<T>() && number >= static_cast<double>(std::numeric_limits<T>::min()) &&
           number < static_cast<double>(std::numeric_limits<T>::max()) + 1) || ...);
}

// Whether it is in the range of an integer type, and of the int64 that carries it there.
inline bool fits(double number, PumiceType type) {
  return number < 0x1p63 &&
         fits_one_of<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(number, type);
}

}  // namespace detail

class Recording {
 public:
  Recording() = default;
  explicit Recording(PumiceRecording* handle) : handle_(handle, PumiceReleaseRecording) {}

  // Once its command buffer has finished.
  void check() const { pumice::check(PumiceCheckRecording(handle_.get())); }

 private:
  std::shared_ptr<PumiceRecording> handle_;
};

class Plan {
 public:
  explicit Plan(PumicePlan* handle) : handle_(handle, PumiceReleasePlan) {}

  Sizes output_shape(size_t output) const {
    PumiceShape shape{};
    check(PumiceGetOutputShape(handle_.get(), output, &shape));
    return detail::sizes_of(shape);
  }

  VkDeviceSize temporary_bytes() const {
    VkDeviceSize bytes = 0;
    check(PumiceGetTemporaryBytes(handle_.get(), &bytes));
    return bytes;
  }

  // Keep the result until `commands` has finished.
  [[nodiscard]] Recording record(VkCommandBuffer commands, const std::vector<PumiceBinding>& inputs,
                                 const std::vector<PumiceBinding>& outputs, const PumiceBinding& temporary) const {
    PumiceRecording* recording = nullptr;
    check(PumiceRecord(handle_.get(), commands, inputs.data(), inputs.size(), outputs.data(), outputs.size(), &temporary, &recording));
    return Recording(recording);
  }

 private:
  std::shared_ptr<PumicePlan> handle_;
};

// `strides` and `offset` are in bytes. Without strides, the tensor is row-major.
inline PumiceLayout layout(const Sizes& shape, const Sizes& strides = {}, int64_t offset = 0) {
  if (!strides.empty() && strides.size() != shape.size())
    throw Failure(PUMICE_INVALID_ARGUMENT, "a layout needs one stride for each axis");
  PumiceLayout result{detail::shape_of(shape), strides.empty() ? 0 : 1, {}, offset};
  std::ranges::copy(strides, result.strides);
  return result;
}

// A view of `elements`. An output needs no shape.
template <std::ranges::contiguous_range Elements>
PumiceArray array(Elements& elements, const Sizes& shape = {}) {
  return {const_cast<void*>(static_cast<const void*>(std::data(elements))), std::size(elements) * sizeof(elements[0]),
          detail::shape_of(shape)};
}

class Executable {
 public:
  explicit Executable(PumiceExecutable* handle) : handle_(handle, PumiceReleaseExecutable) {}

  // Returns the outputs' shapes.
  std::vector<Sizes> run(const std::vector<PumiceArray>& inputs, std::vector<PumiceArray> outputs) const {
    check(PumiceRun(handle_.get(), inputs.data(), inputs.size(), outputs.data(), outputs.size()));
    std::vector<Sizes> shapes(outputs.size());
    std::ranges::transform(outputs, shapes.begin(), detail::sizes_of, &PumiceArray::shape);
    return shapes;
  }

  Plan plan(const std::vector<PumiceLayout>& inputs, const std::vector<PumiceLayout>& outputs = {}) const {
    PumicePlan* plan = nullptr;
    check(PumiceCreatePlan(handle_.get(), inputs.data(), inputs.size(), outputs.empty() ? nullptr : outputs.data(), outputs.size(), &plan));
    return Plan(plan);
  }

 private:
  std::shared_ptr<PumiceExecutable> handle_;
};

class Graph;

// A tensor of a graph. The default stands for an optional input that is omitted.
class Value {
 public:
  Value() = default;

  PumiceValue id() const { return id_; }
  Graph graph() const;
  PumiceType type() const { return info().type; }
  // With the free sizes at their examples.
  Sizes shape() const { return detail::sizes_of(info().shape); }

 private:
  friend class Graph;
  Value(std::shared_ptr<PumiceGraph> graph, PumiceValue id) : graph_(std::move(graph)), id_(id) {}

  PumiceValueInfo info() const {
    PumiceValueInfo result{};
    check(PumiceDescribeValue(graph_.get(), id_, &result));
    return result;
  }

  std::shared_ptr<PumiceGraph> graph_;
  PumiceValue id_ = PUMICE_OMITTED;
};

// A fixed size, or the name of a free one with an example of it.
struct Axis {
  Axis(int64_t fixed) : size(fixed) {}
  Axis(const char* free, int64_t example) : name(free), size(example) {}
  const char* name = nullptr;
  int64_t size;
};

// An empty list stands for the operator's default.
struct Attribute {
  const char* name;
  std::variant<int64_t, float, const char*, Sizes, std::vector<float>, std::vector<const char*>> value;
};

class Graph {
 public:
  explicit Graph(int32_t opset) {
    PumiceGraph* handle = nullptr;
    check(PumiceCreateGraph(opset, &handle));
    handle_.reset(handle, PumiceReleaseGraph);
  }

  // For what only the C API has: attributes that are tensors or branches.
  PumiceGraph* handle() const { return handle_.get(); }
  Value value(PumiceValue id) const { return {handle_, id}; }

  Value input(PumiceType type, const std::vector<Axis>& axes) const {
    Sizes sizes(axes.size());
    std::vector<const char*> names(axes.size());
    std::ranges::transform(axes, sizes.begin(), &Axis::size);
    std::ranges::transform(axes, names.begin(), &Axis::name);
    const PumiceShape shape = detail::shape_of(sizes);
    PumiceValue id = 0;
    check(PumiceAddInput(handle(), type, &shape, names.data(), &id));
    return value(id);
  }

  template <std::ranges::contiguous_range Elements>
  Value constant(const Elements& elements, const Sizes& shape,
                 PumiceType type = detail::type_of<std::ranges::range_value_t<Elements>>()) const {
    const PumiceArray source = array(elements, shape);
    PumiceValue id = 0;
    check(PumiceAddConstant(handle(), type, &source.shape, source.data, source.bytes, &id));
    return value(id);
  }

  // As operators take axes, shapes and bounds.
  Value list(const Sizes& values) const { return constant(values, {std::ssize(values)}); }

  Value scalar(double number, PumiceType type) const {
    if (type == PUMICE_FLOAT64) return constant(std::vector{number}, {});
    const bool is_float = type == PUMICE_FLOAT32 || type == PUMICE_FLOAT16 || type == PUMICE_BFLOAT16;
    if (!is_float && !detail::fits(number, type)) throw Failure(PUMICE_INVALID_ARGUMENT, "a number does not fit its tensor's type");
    const auto whole = static_cast<int64_t>(is_float ? 0 : number);
    if (!is_float && static_cast<double>(whole) != number) throw Failure(PUMICE_INVALID_ARGUMENT, "an integer tensor is given a fraction");
    const Value exact = is_float ? constant(std::vector{static_cast<float>(number)}, {}) : constant(Sizes{whole}, {});
    return node("Cast", {exact}, {{"to", type}});
  }

  // Any operator, by its name in ONNX.
  Value node(const char* op, const std::vector<Value>& inputs, const std::vector<Attribute>& attributes = {}) const {
    return node_with_outputs(op, inputs, attributes, 1)[0];
  }

  std::vector<Value> node_with_outputs(const char* op, const std::vector<Value>& inputs,
                                       const std::vector<Attribute>& attributes, size_t count) const {
    std::vector<PumiceAttribute> given;
    for (const Attribute& attribute : attributes) {
      const PumiceAttribute each = std::visit([&](const auto& held) { return view_of(attribute.name, held); }, attribute.value);
      if (each.count > 0) given.push_back(each);
    }
    const std::vector<PumiceValue> sources = ids_of(inputs);
    const PumiceNode description{op, sources.data(), sources.size(), given.data(), given.size(), nullptr};
    std::vector<PumiceValue> ids(count);
    check(PumiceAddNode(handle(), &description, ids.data(), count));
    std::vector<Value> outputs(count);
    std::ranges::transform(ids, outputs.begin(), [&](PumiceValue id) { return value(id); });
    return outputs;
  }

  Executable compile(const std::vector<Value>& outputs, const std::vector<std::pair<std::string, std::string>>& options = {}) const {
    std::vector<PumiceOption> given(options.size());
    std::ranges::transform(options, given.begin(), [](const auto& option) { return PumiceOption{option.first.c_str(), option.second.c_str()}; });
    const std::vector<PumiceValue> ids = ids_of(outputs);
    PumiceExecutable* executable = nullptr;
    check(PumiceCompile(handle(), ids.data(), ids.size(), given.data(), given.size(), &executable));
    return Executable(executable);
  }

 private:
  friend class Value;
  explicit Graph(std::shared_ptr<PumiceGraph> handle) : handle_(std::move(handle)) {}

  std::vector<PumiceValue> ids_of(const std::vector<Value>& values) const {
    std::vector<PumiceValue> ids;
    for (const Value& each : values) {
      if (each.graph_ && each.graph_ != handle_) throw Failure(PUMICE_INVALID_ARGUMENT, "a value is of another graph");
      ids.push_back(each.id());
    }
    return ids;
  }

  template <typename T>
  static PumiceAttribute view_of(const char* name, const T& one) {
    return {name, std::integral<T> ? PUMICE_INT : std::floating_point<T> ? PUMICE_FLOAT : PUMICE_STRING, &one, 1};
  }
  template <typename T>
  static PumiceAttribute view_of(const char* name, const std::vector<T>& many) {
    return {name, std::integral<T> ? PUMICE_INTS : std::floating_point<T> ? PUMICE_FLOATS : PUMICE_STRINGS, many.data(), many.size()};
  }

  std::shared_ptr<PumiceGraph> handle_;
};

inline Graph Value::graph() const { return Graph(graph_); }

// The common operators, for opset 13 or later. Graph::node has all the others.

inline Value operator+(const Value& a, const Value& b) { return a.graph().node("Add", {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return a.graph().node("Sub", {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return a.graph().node("Mul", {a, b}); }
inline Value operator/(const Value& a, const Value& b) { return a.graph().node("Div", {a, b}); }
inline Value operator+(const Value& a, double b) { return a + a.graph().scalar(b, a.type()); }
inline Value operator-(const Value& a, double b) { return a - a.graph().scalar(b, a.type()); }
inline Value operator*(const Value& a, double b) { return a * a.graph().scalar(b, a.type()); }
inline Value operator/(const Value& a, double b) { return a / a.graph().scalar(b, a.type()); }

inline Value relu(const Value& x) { return x.graph().node("Relu", {x}); }
inline Value sigmoid(const Value& x) { return x.graph().node("Sigmoid", {x}); }
inline Value tanh(const Value& x) { return x.graph().node("Tanh", {x}); }
inline Value round(const Value& x) { return x.graph().node("Round", {x}); }
inline Value softmax(const Value& x, int64_t axis = -1) { return x.graph().node("Softmax", {x}, {{"axis", axis}}); }
inline Value cast(const Value& x, PumiceType type) { return x.graph().node("Cast", {x}, {{"to", type}}); }
inline Value matmul(const Value& a, const Value& b) { return a.graph().node("MatMul", {a, b}); }

inline Value clip(const Value& x, double least, double most) {
  return x.graph().node("Clip", {x, x.graph().scalar(least, x.type()), x.graph().scalar(most, x.type())});
}
inline Value reshape(const Value& x, const Sizes& shape) { return x.graph().node("Reshape", {x, x.graph().list(shape)}); }
inline Value transpose(const Value& x, const Sizes& order) { return x.graph().node("Transpose", {x}, {{"perm", order}}); }
inline Value concat(const std::vector<Value>& parts, int64_t axis) { return parts.at(0).graph().node("Concat", parts, {{"axis", axis}}); }

struct ConvOptions {
  Value bias{};
  Sizes strides{};
  Sizes pads{};  // At the start of each axis, and then at the end of each.
  Sizes dilations{};
  int64_t group = 1;
};

inline Value conv(const Value& x, const Value& weights, const ConvOptions& options = {}) {
  return x.graph().node("Conv", {x, weights, options.bias},
                        {{"strides", options.strides}, {"pads", options.pads}, {"dilations", options.dilations}, {"group", options.group}});
}

struct PoolOptions {
  Sizes strides{};
  Sizes pads{};
};

inline Value max_pool(const Value& x, const Sizes& window, const PoolOptions& options = {}) {
  return x.graph().node("MaxPool", {x}, {{"kernel_shape", window}, {"strides", options.strides}, {"pads", options.pads}});
}

}  // namespace pumice
