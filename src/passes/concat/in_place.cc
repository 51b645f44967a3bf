// Concatenation without a copy. Each input gets a place inside the result, where its producer stores it and all of its
// readers find it. The producers become a chain of updates of that one buffer.
//
// A Concat that is itself an input of another, or whose inputs already lie side by side, is only a region of the same
// buffer. So a dense block, in which each layer reads all the earlier ones, has one buffer and no copy at all.
#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "passes/concat/concat.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

constexpr int64_t kWidestVector = 8;

struct Place {
  TensorId buffer = -1;
  Index start;

  Place shifted(size_t axis, const Dim& distance) const {
    Place other = *this;
    other.start[axis] = start[axis] + distance;
    return other;
  }
  Index operator()(Index index) const {
    std::ranges::transform(index, start, index.begin(), std::plus());
    return index;
  }
  bool operator==(const Place&) const = default;
};

// Where tensors go. One that is a buffer has a place in itself.
struct Placement {
  std::unordered_map<TensorId, Place> places;
  // For each Concat that needs no node any more, formulas for the parts that must still be copied or computed.
  std::unordered_map<TensorId, std::vector<Node>> remainders;
};

class Placer {
 public:
  explicit Placer(Graph& graph) : graph_(graph), producers_(graph.producers()) {}

  // The later Concats are the larger, so they choose first.
  Placement run() && {
    for (const Node& node : std::views::reverse(graph_.nodes)) {
      const Tensor& output = graph_.tensors[node.output];
      if (output.is_known() || output.in_place || node.loop >= 0 || bit_size(output.storage) < 8) continue;
      if (const auto concat = Concat::match(node); concat && !place_over_parts(node, *concat))
        place_parts(node, *concat);
    }
    return std::move(placement_);
  }

 private:
  const Place* place_of(TensorId id) const {
    const auto found = placement_.places.find(id);
    return found == placement_.places.end() ? nullptr : &found->second;
  }

  // The intermediate tensor of which the part is a whole, plain copy.
  std::optional<TensorId> source_of(const Node& node, size_t axis, const Concat::Part& part) const {
    if (part.value.op() != Op::kLoad) return std::nullopt;
    const Tensor& source = graph_.tensors[part.value.id()];
    const Tensor& output = graph_.tensors[node.output];
    Shape shape = output.shape;
    shape[axis] = part.end - part.begin;
    Index index = node.position;
    index[axis] = shape[axis] == 1 ? 0 : index[axis] - part.begin;
    const bool is_copy = source.shape == shape && part.value.dims() == index && source.type == output.type &&
                         source.storage == output.storage;
    return is_copy && source.role == Role::kIntermediate ? std::optional(part.value.id()) : std::nullopt;
  }

  // Whether each vector of the tensor is still an aligned vector in that place.
  bool keeps_vectors(TensorId id, const Place& place) const {
    const Tensor& tensor = graph_.tensors[id];
    const auto vectors = exact_div(element_count(tensor.shape), kWidestVector);
    if (!vectors) return false;
    const StripMined element(*vectors, kWidestVector);
    const Index index = variables_over(tensor.shape);
    const Dim offset = graph_.tensors[place.buffer].offset_of(place(index));
    return is_vector_access(Rewriter().bind_flat(select(index, tensor.axis_order), element.index)(offset),
                            element.inner, kWidestVector);
  }

  bool place_over_parts(const Node& node, const Concat& concat) {
    if (place_of(node.output) || graph_.tensors[node.output].role != Role::kIntermediate) return false;
    std::optional<Place> common;
    for (const Concat::Part& part : concat.parts) {
      const auto source = source_of(node, concat.axis, part);
      const Place* place = source ? place_of(*source) : nullptr;
      if (!place) return false;
      const Place of_whole = place->shifted(concat.axis, -part.begin);
      if (common.value_or(of_whole) != of_whole) return false;
      common = of_whole;
    }
    if (!common || !keeps_vectors(node.output, *common)) return false;
    placement_.places[node.output] = *common;
    placement_.remainders[node.output] = {};
    return true;
  }

  void place_parts(const Node& node, const Concat& concat) {
    const Place* given = place_of(node.output);
    const Place whole = given ? *given : Place{node.output, Index(node.position.size())};
    std::vector<Concat::Part> others;  // Neighbours are joined, so that they need only one dispatch.
    bool has_placed_any = false;
    for (const Concat::Part& part : concat.parts) {
      const auto source = source_of(node, concat.axis, part);
      const Place place = whole.shifted(concat.axis, part.begin);
      if (source && can_move(*source) && keeps_vectors(*source, place)) {
        placement_.places[*source] = place;
        has_placed_any = true;
      } else if (!others.empty() && others.back().end == part.begin) {
        others.back() = {others.back().begin, part.end, node.value};
      } else {
        others.push_back(part);
      }
    }
    if (!has_placed_any) return;

    placement_.places[node.output] = whole;
    std::vector<Node>& remainder = placement_.remainders[node.output];
    for (const Concat::Part& part : others) {
      remainder.push_back(formula_for(node, concat.axis, part));
      placement_.places[remainder.back().output] = whole.shifted(concat.axis, part.begin);
    }
  }

  bool can_move(TensorId id) const {
    return !place_of(id) && !graph_.tensors[id].in_place && graph_.nodes[producers_[id]].loop < 0;
  }

  Node formula_for(Node node, size_t axis, const Concat::Part& part) {
    Tensor tensor = graph_.tensors[node.output];
    tensor.role = Role::kIntermediate;
    tensor.shape[axis] = part.end - part.begin;
    const Dim whole = node.position[axis];
    const Dim own = node.position[axis] = Dim::variable(whole.as_atom()->id, tensor.shape[axis]);
    std::ranges::replace(node.kept, whole, own);
    node.value = Rewriter({whole}, {own + part.begin})(part.value);
    node.output = static_cast<TensorId>(graph_.tensors.size());
    graph_.tensors.push_back(std::move(tensor));
    return node;
  }

  Graph& graph_;
  std::vector<int> producers_;
  Placement placement_;
};

// Rewrites the graph. Each tensor with a producer becomes a version of its buffer: the buffer as that node leaves it.
class Mover {
 public:
  Mover(Graph& graph, const Placement& placement) : graph_(graph), placement_(placement) {
    for (const auto& [id, place] : placement.places) {
      if (!placement.remainders.contains(id)) ++buffers_[place.buffer].missing_parts;
    }
  }

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const auto remainder = placement_.remainders.find(node.output);
      if (remainder == placement_.remainders.end()) {
        add(std::move(node));
        continue;
      }
      for (const Node& formula : remainder->second) add(formula);
      Node& latest = graph_.nodes[buffers_[placement_.places.at(node.output).buffer].latest];
      versions_[node.output] = latest.output;
      node.absorb_origins(latest);
      latest.origins = node.origins;
    }
  }

 private:
  struct Buffer {
    int missing_parts = 0;
    int latest = -1;  // The place among the nodes of the last that stored a part.
  };

  void add(Node node) {
    Rewriter redirect([&](const Expr& part) -> std::optional<Expr> {
      const auto place = part.op() == Op::kLoad ? placement_.places.find(part.id()) : placement_.places.end();
      if (place == placement_.places.end()) return std::nullopt;
      return Expr::load(versions_.at(part.id()), part.type(), place->second(part.dims()));
    });
    node.rewrite(redirect);
    if (const auto place = placement_.places.find(node.output); place != placement_.places.end())
      store_at(place->second, node);
    graph_.nodes.push_back(std::move(node));
  }

  void store_at(const Place& place, Node& node) {
    Buffer& buffer = buffers_[place.buffer];
    const TensorId part = node.output;
    // The last version is the buffer itself, which may be an output.
    node.output = versions_[part] = --buffer.missing_parts == 0 ? place.buffer : part;
    Tensor& version = graph_.tensors[node.output];
    version.narrowings = graph_.tensors[part].narrowings;
    version.shape = graph_.tensors[place.buffer].shape;
    version.axis_order = graph_.tensors[place.buffer].axis_order;
    version.in_place = true;

    node.position = place(node.position);
    if (node.is_formula()) node.primitive = Map{truth(true)};
    if (buffer.latest >= 0) {
      const TensorId before = graph_.nodes[buffer.latest].output;
      node.only_adds = std::ranges::count(node.inputs(), before) == 0;
      node.updated = before;
      graph_.tensors[before].becomes = node.output;
    }
    buffer.latest = static_cast<int>(graph_.nodes.size());
  }

  Graph& graph_;
  const Placement& placement_;
  std::unordered_map<TensorId, Buffer> buffers_;
  std::unordered_map<TensorId, TensorId> versions_;  // For each placed tensor, the first version that holds all of it.
};

}  // namespace

void concatenate_in_place(Graph& graph) {
  const Placement placement = Placer(graph).run();
  if (!placement.places.empty()) Mover(graph, placement).run();
}

}  // namespace pumice::passes
