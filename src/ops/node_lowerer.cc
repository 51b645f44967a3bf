#include "ops/node_lowerer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "ops/input_types.h"
#include "ops/registry.h"

namespace pumice::ops {

// A declared shape is only a hint, since ONNX Runtime does not enforce it inside a graph. Where this run agrees with
// it, the sizes become constants or share a symbol. The outcome is guarded either way, since it changes the program.
void NodeLowerer::add_input(const Input& input, std::span<const int64_t> sizes) {
  const bool is_declared = input.shape && input.shape->size() == sizes.size();
  Shape shape;
  for (const int64_t size : sizes) {
    const DeclaredAxis declared = is_declared ? (*input.shape)[shape.size()] : "";
    shape.push_back(symbols_.add_axis(size, declared == DeclaredAxis(size)));
    if (const auto* fixed = std::get_if<int64_t>(&declared)) {
      symbols_.same(shape.back(), *fixed);
    } else if (const auto& name = std::get<std::string>(declared); !name.empty()) {
      symbols_.same(named_sizes_.emplace(name, shape.back()).first->second, shape.back());
    }
  }
  tensors_[input.name] = graph_.add_tensor(input.type, shape, ir::Role::kInput);
}

std::vector<NodePtr> NodeLowerer::lower_all(std::span<const NodePtr> nodes) {
  std::vector<NodePtr> waiting;
  for (std::deque pending(nodes.begin(), nodes.end()); !pending.empty();) {
    NodePtr node = std::move(pending.front());
    pending.pop_front();
    if (!try_to_lower(*node, pending)) waiting.push_back(std::move(node));
  }
  return waiting;
}

ConstantPtr NodeLowerer::constant_named(const std::string& name) const {
  for (const Constants* constants : {&constants_, &model_.constants}) {
    if (const auto found = constants->find(name); found != constants->end()) return found->second;
  }
  return nullptr;
}

bool NodeLowerer::is_ready(const std::string& name) const {
  return name.empty() || tensors_.contains(name) || constant_named(name);
}

std::optional<Value> NodeLowerer::find(const std::string& name) {
  if (const auto tensor = tensors_.find(name); tensor != tensors_.end()) return Value::of(graph_, tensor->second);
  const ConstantPtr constant = constant_named(name);
  if (!constant) return std::nullopt;
  return Value::of(graph_, tensors_[name] = graph_.add_constant(constant));
}

// False if the node must wait for a later stage. Nodes that take its place go to the front of `pending`.
bool NodeLowerer::try_to_lower(const Node& node, std::deque<NodePtr>& pending) {
  if (!std::ranges::all_of(node.inputs, [&](const std::string& name) { return is_ready(name); })) return false;
  std::vector<std::optional<Value>> inputs;
  for (const std::string& name : node.inputs) inputs.push_back(find(name));
  const Operator* row = find_operator(node.domain, node.op);
  ensure(row != nullptr, "only supported nodes are lowered");

  try {
    if (const auto fault = node.has_unchecked_types ? wrong_type_in(node) : std::nullopt) reject("{}", *fault);
    Call call(node, inputs, graph_, symbols_, host_);
    if (node.op == "If" && !branching_.decides(node, call.input(0).id)) return false;
    Outputs outputs = row->lower(call);
    for (size_t i = 0; i < std::min(node.outputs.size(), outputs.values.size()); ++i) {
      if (!node.outputs[i].empty()) tensors_[node.outputs[i]] = outputs.values[i].id;
    }
    for (Node& part : std::views::reverse(outputs.replacement.nodes))
      pending.push_front(std::make_shared<const Node>(std::move(part)));
    constants_.merge(outputs.replacement.constants);
    progressed_ = true;
    return true;
  } catch (const AwaitsDevice&) {
    return false;
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(describe(node))) throw;
    fail(error.fault(), "{}: {}. Its inputs have shapes {}", describe(node), error.what(), shapes_of(inputs));
  }
}

std::optional<std::string> NodeLowerer::wrong_type_in(const Node& node) {
  return wrong_input_type(node, [&](const std::string& name) {
    const auto value = find(name);
    return value ? std::optional(value->type) : std::nullopt;
  });
}

std::string NodeLowerer::shapes_of(const std::vector<std::optional<Value>>& inputs) const {
  std::vector<std::string> texts;
  for (const auto& input : inputs) {
    if (!input) continue;
    std::vector<int64_t> sizes;
    for (const Dim& size : input->shape) sizes.push_back(symbols_.value_of(size));
    texts.push_back(fmt::format("{}", sizes));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

}  // namespace pumice::ops
