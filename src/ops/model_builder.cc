#include "ops/model_builder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ops/lowering/operator.h"
#include "ops/node_lowerer.h"
#include "ops/rng_state.h"
#include "ops/support.h"

namespace pumice::ops {
namespace {

constexpr int kOldestOpset = 7;

// A node is checked before its device is known.
DeviceProfile device_with_every_type() {
  DeviceProfile profile;
  profile.float16 = profile.float64 = profile.storage8 = profile.storage16 = true;
  return profile;
}

std::vector<std::string> names_read_by(const Node& node) {
  std::vector<std::string> names = node.inputs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* branch = std::get_if<ModelPtr>(&attribute)) names = ir::join(std::move(names), (*branch)->outputs);
  }
  return names;
}

}  // namespace

class ModelBuilder::Inference : public NodeLowerer {
 public:
  // There is no run, so no input's contents are known.
  explicit Inference(const Model& model)
      : NodeLowerer(model, {}, {}, [](size_t) -> std::vector<std::byte> { throw AwaitsDevice(); }) {}

  using NodeLowerer::add_input;
  using NodeLowerer::wrong_type_in;

  void add(const Node& node) {
    Model alone{.nodes = {node}};
    if (add_rng_state_input(alone) && !find(alone.inputs[0].name)) add_input(alone.inputs[0], kRngStateShape);
    if (!lower_all(std::array{std::make_shared<const Node>(alone.nodes[0])}).empty()) return;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!find(node.outputs[i]))
        reject("{}: with these inputs and attributes it has no output {}", ops::describe(node), i);
    }
  }

  std::optional<Description> describe(const std::string& name) {
    const auto value = find(name);
    if (!value) return std::nullopt;
    Description description{value->type};
    for (const Dim& size : value->shape) {
      description.sizes.push_back(symbols_.value_of(size));
      description.is_free.push_back(!size.constant());
    }
    return description;
  }
};

ModelBuilder::ModelBuilder(int opset) : opset_(opset), inference_(std::make_unique<Inference>(model_)) {
  if (opset < kOldestOpset || opset > kNewestOpset)
    reject("the opset is {}, and must be from {} to {}", opset, kOldestOpset, kNewestOpset);
}

ModelBuilder::~ModelBuilder() = default;

std::string ModelBuilder::name_of(ValueId value) const {
  if (value < 0 || value >= next_value_ || abandoned_.contains(value)) reject("the graph has no value {}", value);
  return fmt::format("value {}", value);
}

ModelBuilder::ValueId ModelBuilder::add_input(ir::DataType type, std::span<const int64_t> sizes,
                                              std::span<const std::string> names) {
  std::vector<DeclaredAxis> shape;
  std::map<std::string, int64_t> examples = examples_;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::string& name = names[axis];
    shape.push_back(name.empty() ? DeclaredAxis(sizes[axis]) : name);
    if (name.empty()) continue;
    if (sizes[axis] < 1) reject("the free size '{}' needs an example of at least 1, and has {}", name, sizes[axis]);
    if (const int64_t known = examples.emplace(name, sizes[axis]).first->second; known != sizes[axis])
      reject("the free size '{}' has two examples, {} and {}", name, known, sizes[axis]);
  }
  examples_ = std::move(examples);
  const ValueId value = next_value_++;
  inference_->add_input(model_.inputs.emplace_back(Input{name_of(value), type, shape}), sizes);
  return value;
}

ModelBuilder::ValueId ModelBuilder::add_constant(ConstantPtr contents) {
  const ValueId value = next_value_++;
  model_.constants[name_of(value)] = std::move(contents);
  return value;
}

std::vector<ir::DataType> ModelBuilder::known_types(const Node& node) const {
  std::vector<ir::DataType> types;
  for (const std::string& name : ir::join(node.inputs, node.outputs)) {
    const auto description = inference_->describe(name);
    if (description) types.push_back(description->type);
    if (types.empty()) break;  // The first is special.
  }
  return types;
}

void ModelBuilder::check(const Node& node) const {
  std::vector<std::string> texts;
  for (const std::string& name : node.inputs) {
    const auto input = inference_->describe(name);
    texts.push_back(input          ? fmt::format("{}{}", ir::name_of(input->type), input->sizes)
                    : name.empty() ? "none"
                                   : "unknown");
  }
  std::optional<std::string> fault = reason_to_decline(node, known_types(node), device_with_every_type());
  if (!fault) fault = inference_->wrong_type_in(node);
  if (fault) reject("{}: {}. Its inputs are {}", ops::describe(node), *fault, fmt::join(texts, ", "));
}

ModelBuilder::ValueId ModelBuilder::add_node(Node node, std::span<const ValueId> inputs, size_t outputs) {
  constexpr size_t kMostOutputs = 1 << 16;
  if (outputs == 0 || outputs > kMostOutputs) reject("{} must have from 1 to {} outputs", node.op, kMostOutputs);
  node.version = node.domain.empty() ? opset_ : 1;
  for (const ValueId input : inputs) node.inputs.push_back(input == kOmitted ? "" : name_of(input));
  const ValueId first = next_value_;
  for (size_t i = 0; i < outputs; ++i) node.outputs.push_back(name_of(next_value_++));
  try {
    check(node);
    inference_->add(node);
  } catch (const Error& error) {
    // Its lowering may have left tensors under these names, so they are not used again.
    for (ValueId value = first; value < next_value_; ++value) abandoned_.insert(value);
    // A lowering takes for granted what ONNX Runtime would have checked.
    if (error.fault() == Fault::kInternal) reject("{}. Check the types of its inputs", error.what());
    throw;
  }
  node.has_unchecked_types = !inference_->describe(node.outputs[0]);
  model_.nodes.push_back(std::move(node));
  return first;
}

ConstantPtr ModelBuilder::constant(ValueId value) const {
  const auto found = model_.constants.find(name_of(value));
  if (found == model_.constants.end()) reject("value {} is not a constant", value);
  return found->second;
}

ModelPtr ModelBuilder::branch(std::span<const ValueId> values) const {
  Model body;
  for (const ValueId value : values) body.outputs.push_back(name_of(value));
  return std::make_shared<const Model>(std::move(body));
}

std::optional<ModelBuilder::Description> ModelBuilder::describe(ValueId value) const {
  return inference_->describe(name_of(value));
}

ModelBuilder::Finished ModelBuilder::finish(std::span<const ValueId> outputs) const {
  Finished finished{{.inputs = model_.inputs, .outputs = branch(outputs)->outputs}};
  Model& model = finished.model;
  std::unordered_set<std::string> needed(model.outputs.begin(), model.outputs.end());
  for (const Node& node : std::views::reverse(model_.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return needed.contains(name); })) continue;
    model.nodes.push_back(node);
    // Such a node may be in a later stage, whose use of a float the precision passes cannot see.
    const bool may_wait = !inference_->describe(node.outputs[0]);
    for (const std::string& name : names_read_by(node)) {
      needed.insert(name);
      if (may_wait) model.later_uses[name] = {.unseen = true};
    }
  }
  std::ranges::reverse(model.nodes);
  for (const Node& node : model.nodes) finished.types.push_back(known_types(node));
  std::ranges::copy_if(model_.constants, std::inserter(model.constants, model.constants.end()),
                       [&](const auto& entry) { return needed.contains(entry.first); });
  return finished;
}

}  // namespace pumice::ops
