#include "ops/lower.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_map>

#include "ir/evaluate.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

constexpr int64_t kMaxHostOutputElements = 64;

// The names that `nodes` and their bodies read. Those that they define themselves are among them.
void collect_names_read(const std::vector<Node>& nodes, std::set<std::string>& names) {
  for (const Node& node : nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<ModelPtr>(&attribute)) {
        collect_names_read((*body)->nodes, names);
        names.insert((*body)->outputs.begin(), (*body)->outputs.end());
      }
    }
  }
}

ConstantPtr as_constant(const HostTensor& tensor) {
  std::vector<std::byte> bytes(tensor.elements.size() * byte_size(tensor.type));
  for (size_t i = 0; i < tensor.elements.size(); ++i) {
    const auto value = tensor.elements[i].constant();
    if (!value) return nullptr;
    value->write(tensor.type, &bytes[i * byte_size(tensor.type)]);
  }
  return std::make_shared<const ir::Constant>(tensor.type, tensor.shape, bytes);
}

class Lowerer {
 public:
  Lowerer(const Model& model, Merges merges, const InputReader& read_input)
      : model_(model), constants_(model.constants), symbols_(std::move(merges)), host_(graph_, symbols_, read_input) {}

  Lowered run(std::span<const std::vector<int64_t>> input_shapes) {
    add_inputs(input_shapes);
    pending_.assign(model_.nodes.begin(), model_.nodes.end());
    while (!pending_.empty()) {
      Node node = std::move(pending_.front());
      pending_.pop_front();
      if (!try_to_lower(node)) waiting_.push_back(std::move(node));
    }

    Lowered lowered;
    if (waiting_.empty()) {
      for (const std::string& name : model_.outputs) lowered.interface.results.push_back(result_for(name));
    } else {
      lowered.next_stage = split_off_waiting(lowered.interface.results);
    }
    lowered.interface.guards = symbols_.guards();
    lowered.interface.pins = symbols_.pins();
    lowered.interface.host_inputs = host_.inputs_read();
    lowered.graph = std::move(graph_);
    return lowered;
  }

  const Merges& merges() const { return symbols_.merges(); }

 private:
  // A declared shape is a hint that a run may contradict: inside a graph, ORT does not enforce it.
  void add_inputs(std::span<const std::vector<int64_t>> shapes) {
    std::map<std::string, Dim> named;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const Input& input = model_.inputs[i];
      const bool is_declared = input.shape && input.shape->size() == shapes[i].size();
      Shape shape;
      for (const int64_t size : shapes[i]) {
        const DeclaredAxis declared = is_declared ? (*input.shape)[shape.size()] : "";
        shape.push_back(symbols_.add_axis(size, declared == DeclaredAxis(size)));
        if (const auto* name = std::get_if<std::string>(&declared); name && !name->empty()) {
          const Dim& namesake = named.emplace(*name, shape.back()).first->second;
          if (symbols_.value_of(namesake) == size) symbols_.same(namesake, shape.back());
        }
      }
      tensors_[input.name] = graph_.add_tensor(input.type, shape, ir::Role::kInput);
    }
  }

  std::optional<Value> find(const std::string& name) {
    if (const auto constant = constants_.find(name); constant != constants_.end() && !tensors_.contains(name)) {
      tensors_[name] = graph_.add_constant(constant->second);
    }
    const auto tensor = tensors_.find(name);
    return tensor == tensors_.end() ? std::nullopt : std::optional(Value::of(graph_, tensor->second));
  }

  bool try_to_lower(const Node& node) {
    std::vector<std::optional<Value>> inputs;
    for (const std::string& name : node.inputs) {
      inputs.push_back(find(name));
      if (!name.empty() && !inputs.back()) return false;
    }
    const Operator* row = find_operator(node.domain, node.op);
    ensure(row != nullptr, "only supported nodes are lowered");
    try {
      Call call(node, inputs, graph_, symbols_, host_);
      define(node, row->lower(call));
      progressed_ = true;
      return true;
    } catch (const AwaitsDevice&) {
      return false;
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(describe(node))) throw;
      fail(error.fault(), "{}: {}. Its inputs have shapes {}", describe(node), error.what(), shapes_of(inputs));
    }
  }

  void define(const Node& node, Outputs outputs) {
    for (size_t i = 0; i < std::min(node.outputs.size(), outputs.values.size()); ++i) {
      if (!node.outputs[i].empty()) tensors_[node.outputs[i]] = outputs.values[i].id;
    }
    pending_.insert(pending_.begin(), outputs.replacement.nodes.begin(), outputs.replacement.nodes.end());
    constants_.merge(outputs.replacement.constants);
  }

  std::string shapes_of(const std::vector<std::optional<Value>>& inputs) const {
    std::vector<std::string> texts;
    for (const auto& input : inputs) {
      if (!input) continue;
      std::vector<int64_t> sizes;
      for (const Dim& size : input->shape) sizes.push_back(symbols_.value_of(size));
      texts.push_back(fmt::format("{}", sizes));
    }
    return fmt::format("{}", fmt::join(texts, ", "));
  }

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
    return id;
  }

  Model split_off_waiting(std::vector<Result>& results) {
    ensure(progressed_, "a stage lowers at least one node");
    std::set<std::string> needed(model_.outputs.begin(), model_.outputs.end());
    collect_names_read(waiting_, needed);

    Model next{.nodes = std::move(waiting_), .outputs = model_.outputs};
    for (const std::string& name : needed) {
      const auto value = find(name);
      if (!value) continue;
      const ir::Tensor tensor = graph_.tensors[value->id];
      if (tensor.contents) {
        next.constants[name] = tensor.contents;
        continue;
      }
      Result result = tensor.role == ir::Role::kInput ? PassedInput{static_cast<size_t>(value->id)} : result_for(name);
      if (const auto* host = std::get_if<HostTensor>(&result); host && as_constant(*host)) {
        next.constants[name] = as_constant(*host);
        continue;
      }
      results.push_back(std::move(result));
      // Sizes that are the same expression here get the same name, and so the same symbol there.
      auto& shape = next.inputs.emplace_back(Input{name, tensor.type}).shape.emplace();
      for (const Dim& size : tensor.shape) {
        shape.push_back(size.constant() ? DeclaredAxis(size.offset()) : size.hash().hex());
      }
    }
    return next;
  }

  const Model& model_;
  std::map<std::string, ConstantPtr, std::less<>> constants_;
  ir::Graph graph_;
  Symbols symbols_;
  HostFolder host_;
  std::unordered_map<std::string, ir::TensorId> tensors_;
  std::deque<Node> pending_;
  std::vector<Node> waiting_;
  bool progressed_ = false;
};

}  // namespace

Lowered lower(const Model& model, std::span<const std::vector<int64_t>> input_shapes, const InputReader& read_input) {
  // Tensors made before an operator revealed two symbols to be equal still use both. That is right, but hides
  // simplifications, so lowering starts over with what it learned.
  for (Merges merges;;) {
    Lowerer lowerer(model, merges, read_input);
    Lowered lowered = lowerer.run(input_shapes);
    if (lowerer.merges().size() == merges.size()) return lowered;
    merges = lowerer.merges();
  }
}

}  // namespace pumice::ops
