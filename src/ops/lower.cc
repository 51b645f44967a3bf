#include "ops/lower.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/evaluate.h"
#include "ops/node_lowerer.h"

namespace pumice::ops {
namespace {

constexpr int64_t kMaxHostOutputElements = 64;

// Visits the name of each value that the node reads, or that a node in its subgraphs does. That includes values which
// the subgraphs define themselves.
void for_each_name_read(const Node& node, const auto& visit) {
  std::ranges::for_each(node.inputs, visit);
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<ModelPtr>(&attribute)) {
      for (const Node& inner : (*body)->nodes) for_each_name_read(inner, visit);
      std::ranges::for_each((*body)->outputs, visit);
    }
  }
}

// Null unless every element is a literal.
ConstantPtr as_constant(const HostTensor& tensor) {
  std::vector<std::byte> bytes(tensor.elements.size() * byte_size(tensor.type));
  for (size_t i = 0; i < tensor.elements.size(); ++i) {
    const auto value = tensor.elements[i].constant();
    if (!value) return nullptr;
    value->write(tensor.type, &bytes[i * byte_size(tensor.type)]);
  }
  return std::make_shared<const ir::Constant>(tensor.type, tensor.shape, bytes);
}

class Lowerer : NodeLowerer {
 public:
  Lowerer(const Stage& stage, ir::Merges merges, const InputReader& read_input)
      : NodeLowerer(*stage.model, stage.constants, std::move(merges), read_input), stage_(stage) {}

  Lowered run(std::span<const std::vector<int64_t>> input_shapes) {
    for (size_t i = 0; i < input_shapes.size(); ++i) add_input(stage_.inputs[i], input_shapes[i]);
    waiting_ = lower_all(stage_.nodes);

    Lowered lowered;
    if (waiting_.empty()) {
      for (const std::string& name : stage_.model->outputs) lowered.interface.results.push_back(result_for(name));
    } else {
      lowered.next_stage = std::make_shared<const Stage>(split_off_waiting(lowered.interface.results));
    }
    lowered.interface.host_inputs = host_.inputs_read();
    lowered.graph = std::move(graph_);
    lowered.symbols = std::move(symbols_);
    return lowered;
  }

 private:
  std::optional<HostTensor> as_host_tensor(const Value& value) {
    if (!is_static(value.shape) || element_count(value.shape).offset() > kMaxHostOutputElements) return std::nullopt;
    if (bit_size(value.type) < 8) return std::nullopt;
    auto elements = host_.elements(value.id, HostFolder::Inputs::kOnlyThoseRead);
    if (!elements) return std::nullopt;
    return HostTensor{value.type, ir::Evaluator({})(value.shape), *std::move(elements)};
  }

  Result result_for(const std::string& name) {
    const auto value = find(name);
    ensure(value.has_value(), "every output is defined");
    if (auto host = as_host_tensor(*value)) return *std::move(host);
    ir::TensorId id = value->id;
    if (graph_.tensors[id].role != ir::Role::kIntermediate) {
      id = graph_.add_map(value->type, value->shape, (*value)(variables_over(value->shape)),
                          {fmt::format("output '{}'", name)});
    }
    graph_.tensors[id].role = ir::Role::kOutput;
    if (const auto use = stage_.model->later_uses.find(name); use != stage_.model->later_uses.end())
      graph_.tensors[id].later_use = use->second;
    return id;
  }

  // The values of this stage that the waiting nodes or the model's outputs need, in the order of their first use.
  std::vector<std::string> names_to_hand_on() const {
    std::vector<std::string> names;
    std::unordered_set<std::string_view> seen;
    const auto need = [&](const std::string& name) {
      const bool is_own =
          (tensors_.contains(name) || constants_.contains(name)) && !stage_.model->constants.contains(name);
      if (is_own && seen.insert(name).second) names.push_back(name);
    };
    for (const NodePtr& node : waiting_) for_each_name_read(*node, need);
    std::ranges::for_each(stage_.model->outputs, need);
    return names;
  }

  // Whether this output of an If has a constant size that the other branch might not give it.
  bool has_size_of_this_branch(const std::string& name, const Shape& shape) const {
    const auto known = stage_.model->shapes_after_ifs.find(name);
    const bool has_rank = known != stage_.model->shapes_after_ifs.end() && known->second.size() == shape.size();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].constant() && !(has_rank && std::holds_alternative<int64_t>(known->second[axis]))) return true;
    }
    return false;
  }

  // The tensors whose elements, or whose constant sizes, depend on a branch that a condition on data has chosen.
  enum class Depends : bool { kElements, kSizes };
  std::unordered_set<ir::TensorId> tensors_after_branches(Depends what) const {
    std::unordered_set<ir::TensorId> ids;
    for (const std::string& name : branching_.outputs()) {
      const auto tensor = tensors_.find(name);
      if (tensor == tensors_.end()) continue;
      if (what == Depends::kElements || has_size_of_this_branch(name, graph_.tensors[tensor->second].shape))
        ids.insert(tensor->second);
    }
    if (ids.empty()) return ids;
    for (const ir::Node& node : graph_.nodes) {
      if (std::ranges::any_of(node.inputs(), [&](ir::TensorId id) { return ids.contains(id); }))
        ids.insert(node.output);
    }
    return ids;
  }

  // Makes the next stage from the waiting nodes, and adds its inputs to `results`. All paths through this stage's Ifs
  // should share that stage and its programs. So whatever depends on the path is an input of it, never a constant, and
  // has free sizes if the branches may disagree on them.
  Stage split_off_waiting(std::vector<Result>& results) {
    ensure(progressed_, "a stage lowers at least one node");
    const std::unordered_set<ir::TensorId> after_branches = tensors_after_branches(Depends::kElements);
    const std::unordered_set<ir::TensorId> sized_by_branches = tensors_after_branches(Depends::kSizes);
    std::unordered_map<Digest, size_t> free_sizes;
    Stage next{.model = stage_.model};
    for (const std::string& name : names_to_hand_on()) {
      if (const ConstantPtr constant = constant_named(name)) {
        next.constants[name] = constant;
        continue;
      }
      const ir::TensorId id = tensors_.at(name);
      const ir::Tensor tensor = graph_.tensors[id];
      if (tensor.contents && !after_branches.contains(id)) {
        next.constants[name] = tensor.contents;
        continue;
      }
      Result result = tensor.role == ir::Role::kInput ? PassedInput{static_cast<size_t>(id)} : result_for(name);
      const auto* host = std::get_if<HostTensor>(&result);
      if (ConstantPtr constant = host && !after_branches.contains(id) ? as_constant(*host) : nullptr) {
        next.constants[name] = std::move(constant);
        continue;
      }
      results.push_back(std::move(result));
      // Sizes that are the same expression in this stage get the same name, and so share a symbol in the next.
      auto& shape = next.inputs.emplace_back(Input{name, tensor.type}).shape.emplace();
      for (const Dim& size : tensor.shape) {
        if (sized_by_branches.contains(id)) {
          shape.emplace_back("");
        } else if (size.constant()) {
          shape.emplace_back(size.offset());
        } else {
          shape.emplace_back(std::to_string(free_sizes.emplace(size.hash(), free_sizes.size()).first->second));
        }
      }
    }
    next.nodes = std::move(waiting_);
    next.identity = identity_of(next);
    return next;
  }

  const Stage& stage_;
  std::vector<NodePtr> waiting_;
};

// The guards of an abandoned lowering still count: a run that failed one would have learned other equalities, so a
// fresh session would build another program for it. They can be carried over only if both lowerings read the same
// inputs on the host, because otherwise their symbols are numbered differently.
void inherit_guards(Lowered& later, const Lowered& earlier) {
  if (later.interface.host_inputs != earlier.interface.host_inputs) return;
  for (const ir::Expr& guard : earlier.symbols.guards()) later.symbols.holds(guard);
}

}  // namespace

Lowered lower(const Stage& stage, std::span<const std::vector<int64_t>> input_shapes, const InputReader& read_input) {
  // An operator may reveal that two symbols are equal, as Add does for its operands' sizes. Tensors that were made
  // before that still use both, which is correct but hides simplifications. So lowering starts over with the equalities
  // that it has learned, until it learns no more.
  for (Lowered earlier;;) {
    const ir::Merges& known = earlier.symbols.merges();
    Lowered lowered = Lowerer(stage, known, read_input).run(input_shapes);
    inherit_guards(lowered, earlier);
    if (lowered.symbols.merges().size() == known.size()) return lowered;
    earlier = std::move(lowered);
    earlier.graph = {};  // Only its guards are needed.
  }
}

}  // namespace pumice::ops
