// Nodes that differ only in constant offsets, such as the pieces of a Split or the iterations of an unrolled loop, get
// those offsets as parameters, and so one shader. The bits of a float literal, such as an iteration's entry in a table,
// count as an offset. A literal is cheaper, so other nodes keep theirs.
#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "ir/rewrite.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Up to this many nodes of one form keep a shader each, as the readers of queries, keys and values do.
constexpr size_t kMostShaders = 8;
// Keeps the difference of two offsets from overflowing.
constexpr int64_t kFarthestOffset = int64_t{1} << 60;

using Offsets = std::vector<int64_t>;

bool is_float_literal(const Expr& value) { return value.type() == DataType::kFloat32 && value.constant(); }

// Adds `shift(index)` to each of the node's indices: where it loads, what it compares or uses as a value, and where it
// stores. Nodes of one form give them in one order.
void shift_indices(const Graph& graph, Node& node, const std::function<Dim(const Dim&)>& shift,
                   const std::function<void(const Expr&)>& visit) {
  // A kernel looks only at the offset in memory, so the innermost axis can take all of the shift.
  const auto shift_access = [&](TensorId id, Index& index) {
    if (index.empty()) return;
    const Tensor& tensor = graph.tensors[id];
    const Dim amount = shift(tensor.offset_of(index));
    if (Dim& innermost = index[tensor.axis_order.back()]; amount != 0) innermost = innermost + amount;
  };
  Rewriter rewriter([&](const Expr& part) -> std::optional<Expr> {
    visit(part);
    if (part.op() == Op::kCheck) return std::nullopt;
    Expr::Parts parts = part.parts();
    for (Expr& operand : parts.operands) {
      if (!is_float_literal(operand)) continue;
      const Dim bits = bit_cast(operand, DataType::kUint32).constant()->integer;
      if (const Dim amount = shift(bits); amount != 0)
        operand = bit_cast(cast(Expr::size(bits + amount), DataType::kUint32), DataType::kFloat32);
    }
    if (part.op() == Op::kLoad) {
      shift_access(part.id(), parts.dims);
    } else if (!parts.dims.empty()) {
      parts.dims[0] = parts.dims[0] + shift(parts.dims[0]);
    }
    const bool is_unchanged = parts.dims == part.dims() && parts.operands == part.operands();
    return is_unchanged ? std::nullopt : std::optional(Expr::make(std::move(parts)));
  });
  node.rewrite(rewriter);
  shift_access(node.output, node.position);
}

// What decides a node's shader, with the offsets apart. Mistaking two forms for one costs only a parameter.
class Form {
 public:
  Form(const Graph& graph, Node node) : graph_(graph) {
    add(node.primitive.index(), node.kept.size());
    for (const Dim& extent : extents_of(join(node.kept, node.reduced))) add_uniform(extent);
    add_tensor(node.output);
    const auto note = [&](const Dim& index) {
      add_varying(index);
      offsets.push_back(std::clamp(index.offset(), -kFarthestOffset, kFarthestOffset));
      return Dim(0);
    };
    shift_indices(graph, node, note, [&](const Expr& part) { add_operation(part); });
  }

  Digest digest;
  Offsets offsets;

 private:
  void add(const auto&... parts) { digest = Digest::of_all(digest, parts...); }

  // Whatever is not constant is a parameter already.
  void add_uniform(const Dim& value) { add(value.constant().value_or(INT64_MIN)); }

  void add_varying(const Dim& index) {
    for (const auto& [scale, varying] : split_uniform(index).parts) {
      add_uniform(scale);
      for (const AtomPtr& atom : varying.terms()[0].atoms) add_atom(*atom);
    }
  }

  void add_atom(const Atom& atom) {
    add(atom.kind, atom.id);
    if (atom.kind == Atom::Kind::kVariable || atom.computed) return;
    for (const Dim& operand : {atom.left, atom.right}) {
      add_varying(operand);
      add_uniform(split_uniform(operand).uniform);
    }
  }

  void add_operation(const Expr& part) {
    add(part.op(), part.type());
    if (part.op() == Op::kLoad) add_tensor(part.id());
    for (const Expr& operand : part.operands()) {
      if (operand.constant()) add(is_float_literal(operand) ? Digest() : operand.hash());
    }
  }

  void add_tensor(TensorId id) {
    const Role role = graph_.tensors[graph_.home_of(id)].role;
    add(graph_.tensors[id].storage, role == Role::kInput || role == Role::kOutput);
  }

  const Graph& graph_;
};

// The values of one offset in the nodes of a form: least + stride * n, for n up to `count`. The stride tells the
// kernels what alignment all of them have, so vector loads survive.
struct Progression {
  int64_t least = 0;
  int64_t stride = 0;
  int64_t count = 0;
  int number = 0;  // Offsets that are equal in every node have the same.

  Dim shift_of(int64_t offset) const {
    if (stride == 0 || offset < least || offset > least + stride * count || (offset - least) % stride != 0) return 0;
    // The shader writer makes a parameter of whatever is not constant, so n is disguised as max(n, -number). That atom
    // is not folded, and `number` keeps two offsets that happen to have the same n from sharing a parameter.
    const int64_t n = (offset - least) / stride;
    return least + stride * binary_atom(Atom::Kind::kMax, n, -number, {0, static_cast<double>(count)}) - offset;
  }
};

std::vector<Progression> progressions_of(const std::set<Offsets>& offset_sets) {
  std::vector<Progression> progressions;
  std::map<Offsets, int> numbers;
  for (size_t i = 0; i < offset_sets.begin()->size(); ++i) {
    Offsets values;
    for (const Offsets& offsets : offset_sets) values.push_back(offsets[i]);
    const auto [least, most] = std::ranges::minmax(values);
    int64_t stride = 0;
    for (const int64_t value : values) stride = std::gcd(stride, value - least);
    const int number = numbers.emplace(values, numbers.size()).first->second;
    progressions.push_back({least, stride, stride == 0 ? 0 : (most - least) / stride, number});
  }
  return progressions;
}

}  // namespace

void share_shaders(Graph& graph) {
  if (graph.nodes.size() <= kMostShaders) return;
  struct Family {
    std::vector<Node*> nodes;
    std::set<Offsets> offset_sets;
  };
  std::unordered_map<Digest, Family> families;
  for (Node& node : graph.nodes) {
    Form form(graph, node);
    Family& family = families[Digest::of_all(form.digest, form.offsets.size())];
    family.nodes.push_back(&node);
    family.offset_sets.insert(std::move(form.offsets));
  }

  for (const auto& [digest, family] : families) {
    if (family.offset_sets.size() <= kMostShaders) continue;
    const std::vector<Progression> progressions = progressions_of(family.offset_sets);
    for (Node* node : family.nodes) {
      auto next = progressions.begin();
      const auto shift = [&](const Dim& index) {
        return next == progressions.end() ? Dim(0) : (next++)->shift_of(index.offset());
      };
      shift_indices(graph, *node, shift, [](const Expr&) {});
    }
  }
}

}  // namespace pumice::passes
