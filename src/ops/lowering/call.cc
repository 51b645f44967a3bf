#include "ops/lowering/call.h"

#include <algorithm>

#include "ops/lowering/host_folder.h"

namespace pumice::ops {
namespace {

constexpr size_t kMaxRank = 32;
// Far beyond any device's memory, and small enough that byte counts cannot overflow.
constexpr double kMaxElements = 0x1p48;
constexpr int64_t kMaxHostElements = 1 << 16;

}  // namespace

const Value& Call::input(size_t i) const {
  require(has_input(i), "input {} is missing", i);
  return *inputs_[i];
}

std::vector<Value> Call::inputs() const {
  std::vector<Value> all;
  all.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) all.push_back(input(i));
  return all;
}

Expr Call::scalar(size_t i) {
  require(equals(element_count(input(i).shape), 1), "input {} must have one element", i);
  return input(i)(Index(input(i).rank()));
}

DataType Call::type(std::string_view attribute, DataType fallback) const {
  const int64_t number = integer(attribute, 0);
  const auto named = number == 0 ? fallback : ir::from_onnx_type(number);
  require(named.has_value(), "Pumice lacks the type that {} names", attribute);
  return *named;
}

std::vector<Expr> Call::host_values(size_t i) {
  require(at_most(element_count(input(i).shape), kMaxHostElements), "input {} has more than {} elements", i,
          kMaxHostElements);
  auto values = host_.elements(input(i).id, HostFolder::Inputs::kMayRead);
  if (!values) throw AwaitsDevice();
  return *std::move(values);
}

Expr Call::host_scalar(size_t i) {
  require(equals(element_count(input(i).shape), 1), "input {} must have one element", i);
  return host_values(i)[0];
}

Dim Call::host_size(size_t i) { return Dim::of(cast(host_scalar(i), DataType::kInt64)); }

std::vector<Dim> Call::host_sizes(size_t i) {
  std::vector<Dim> sizes;
  for (const Expr& value : host_values(i)) sizes.push_back(Dim::of(cast(value, DataType::kInt64)));
  return sizes;
}

std::vector<int64_t> Call::host_constants(size_t i) {
  std::vector<int64_t> values;
  for (const Dim& size : host_sizes(i)) values.push_back(pin(size));
  return values;
}

std::optional<std::vector<int64_t>> Call::attribute_or_input(std::string_view attribute, size_t i) {
  return has_input(i) ? host_constants(i) : find<std::vector<int64_t>>(attribute);
}

int Call::axis(int64_t axis, int rank) const {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> Call::axes(const std::vector<int64_t>& axes, int rank) const {
  std::vector<int> result;
  for (const int64_t given : axes) {
    require(std::ranges::count(result, axis(given, rank)) == 0, "axis {} is repeated", given);
    result.push_back(axis(given, rank));
  }
  return result;
}

Dim Call::unify(const Dim& a, const Dim& b, std::string_view what) {
  if (!symbols_.same(a, b)) reject("{} differ: {} and {}", what, value_of(a), value_of(b));
  return b.weight() < a.weight() ? b : a;
}

Shape Call::broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Dim& size = result[a.size() - b.size() + i];
    const Dim& other = b[i];
    if (other == 1) continue;
    if (size == 1) {
      size = other;
    } else if (symbols_.same(size, other)) {
      size = unify(size, other, "sizes");
    } else if (equals(size, 1)) {
      size = other;
    } else {
      require(equals(other, 1), "sizes {} and {} do not broadcast", value_of(size), value_of(other));
    }
  }
  return result;
}

Formula Call::broadcast_to(const Value& value, const Shape& shape) {
  require(value.shape.size() <= shape.size(), "rank {} does not broadcast to rank {}", value.rank(), shape.size());
  const size_t skipped = shape.size() - value.shape.size();
  std::vector<bool> stretched;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Dim& from = value.shape[axis];
    const Dim& to = shape[skipped + axis];
    stretched.push_back(from == 1 || !symbols_.same(from, to));
    require(!stretched.back() || equals(from, 1), "size {} does not broadcast to {}", value_of(from), value_of(to));
  }
  return [=](const Index& index) {
    Index own = slice(index, skipped);
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (stretched[axis]) own[axis] = 0;
    }
    return value(own);
  };
}

// Checks a new tensor's shape against the limits. Each size is wrapped in max(size, 0), because the simplification of
// indices needs to prove that none is negative. That leaves no trace where it is provable already.
Shape Call::checked(const Shape& shape) const {
  require(shape.size() <= kMaxRank, "rank {} is above the limit of {}", shape.size(), kMaxRank);
  Shape result;
  double count = 1;
  for (const Dim& size : shape) {
    require(value_of(size) >= 0, "size {} is negative", value_of(size));
    count *= static_cast<double>(std::max<int64_t>(value_of(size), 1));
    result.push_back(max(size, 0));
  }
  require(count <= kMaxElements, "a tensor of {:.3g} elements is above the limit of 2^48", count);
  return result;
}

Value Call::map(DataType type, const Shape& shape, const Formula& formula) {
  const Shape sizes = checked(shape);
  const Expr value = cast(formula(variables_over(sizes)), evaluated_as(type));
  const ir::TensorId output = graph_.add_map(type, sizes, value, {site_});
  graph_.nodes.back().loop = loop_;
  graph_.tensors[output].keeps_precision = keeps_precision_;
  return Value::of(graph_, output);
}

Value Call::state(DataType type, const Shape& shape, const Formula& formula) {
  Value initial = map(type, shape, formula);
  graph_.tensors[initial.id].in_place = true;
  return initial;
}

Value Call::continued(const Value& past, const Shape& shape, const Formula& formula) {
  Value cache = state(past.type, shape, formula);
  graph_.tensors[cache.id].continues = past.id;
  return cache;
}

void Call::repeat(const Dim& iterations, const std::function<void(const Dim&)>& body) {
  ensure(loop_ < 0, "loops do not nest");
  require(at_most(iterations, ir::kMaxIterations), "it would take {} iterations, above the limit of {}",
          value_of(iterations), ir::kMaxIterations);
  loop_ = static_cast<int>(graph_.loops.size());
  graph_.loops.push_back({iterations});
  body(Dim::iteration());
  loop_ = -1;
}

Value Call::add(ir::Node node, DataType type, const Shape& shape) {
  node.origins = {site_};
  node.loop = loop_;
  node.output = graph_.add_tensor(type, checked(shape));
  graph_.tensors[node.output].keeps_precision = keeps_precision_;
  if (node.updated >= 0) {
    ir::Tensor& before = graph_.tensors[node.updated];
    ensure(before.in_place && before.becomes < 0, "a state is updated once");
    before.becomes = node.output;
    graph_.tensors[node.output].in_place = true;
  }
  return Value::of(graph_, graph_.nodes.emplace_back(std::move(node)).output);
}

}  // namespace pumice::ops
