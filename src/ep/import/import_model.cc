#include "ep/import/import_model.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "ep/import/external_data.h"
#include "ep/import/import_node.h"
#include "ep/ort_graph.h"
#include "ep/ort_tensor.h"
#include "runtime/memory/spilled_constant.h"

namespace pumice::ep {
namespace {

class Importer {
 public:
  explicit Importer(const LaterUses& later_uses) : later_uses_(later_uses) {}

  ImportedPartition import(const OrtGraph* graph, const OrtNode* fused_node,
                           const std::set<std::string, std::less<>>& model_inputs, SharedInitializers& shared) && {
    graph_ = graph;
    scopes_.emplace_back();
    // A fused node's own values do not say whether they are constants.
    std::unordered_set<std::string_view> constants;
    for (const OrtNode* node : nodes_of(graph)) {
      for (const OrtValueInfo* input : all_inputs_of(node)) {
        if (is_constant(input)) constants.insert(name_of(input));
      }
    }
    ImportedPartition result;
    const std::vector<const OrtValueInfo*> inputs = inputs_of(fused_node);
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      const OrtValueInfo* input = inputs[slot];
      if (constants.contains(name_of(input))) continue;
      result.input_slots.push_back(slot);
      model_.inputs.push_back({define(input, scopes_.back()), type_of(input), declared_shape(tensor_info_of(input))});
      model_.inputs.back().shape_is_enforced = model_inputs.contains(name_of(input));
    }
    import_nodes(graph, model_);
    for (const OrtValueInfo* output : outputs_of(fused_node)) {
      result.output_slots.push_back(model_.outputs.size());
      model_.outputs.push_back(resolve(output));
    }
    import_weights(shared);
    result.model = std::move(model_);
    return result;
  }

 private:
  // From ORT's names, which two bodies may share, to the model's, which are unique.
  using Scope = std::unordered_map<std::string_view, std::string>;

  struct Weight {
    const OrtValueInfo* value;
    ops::ConstantPtr* constant;
  };

  void import_nodes(const OrtGraph* graph, ops::Model& model) {
    for (const OrtNode* source : nodes_of(graph)) {
      ops::Node node = import_node(source);
      for (size_t i = 0; const OrtValueInfo* input : inputs_of(source)) {
        node.inputs[i++] = input != nullptr ? resolve(input) : "";
      }
      for (const Body& body : bodies_of(source)) node.attributes.emplace(body.attribute, import_body(body.graph));
      for (size_t i = 0; const OrtValueInfo* output : outputs_of(source)) {
        node.outputs[i++] = output != nullptr ? define(output, scopes_.back()) : "";
        if (output == nullptr || node.op != "If") continue;
        if (auto shape = declared_shape(tensor_info_of(output)))
          model_.shapes_after_ifs[node.outputs[i - 1]] = *std::move(shape);
      }
      model.nodes.push_back(std::move(node));
    }
  }

  // A branch of an If, so it has no inputs.
  ops::ModelPtr import_body(const OrtGraph* graph) {
    auto body = std::make_shared<ops::Model>();
    scopes_.emplace_back();
    for (const OrtValueInfo* value : initializers_of(graph)) {
      import_later(value, body->constants[define(value, scopes_.back())]);
    }
    import_nodes(graph, *body);
    for (const OrtValueInfo* output : outputs_of(graph)) body->outputs.push_back(resolve(output));
    scopes_.pop_back();
    return body;
  }

  std::string define(const OrtValueInfo* value, Scope& scope) {
    const std::string_view original = name_of(value);
    std::string name(original);
    const auto use = later_uses_.find(name);
    while (!taken_.insert(name).second) name = fmt::format("{}#{}", original, ++renamed_);
    if (use != later_uses_.end()) model_.later_uses[name] = use->second;
    return scope[original] = std::move(name);
  }

  std::string resolve(const OrtValueInfo* value) {
    for (const Scope& scope : std::views::reverse(scopes_)) {
      if (const auto found = scope.find(name_of(value)); found != scope.end()) return found->second;
    }
    // What remains is a constant of the partition or of a graph around it. No list has all of those, so each is
    // imported where it is first read.
    ensure(is_constant(value), "a value that a partition neither receives nor computes is a constant");
    std::string name = define(value, scopes_.front());
    import_later(value, model_.constants[name]);
    return name;
  }

  void import_later(const OrtValueInfo* value, ops::ConstantPtr& constant) { weights_.push_back({value, &constant}); }

  void import_weights(SharedInitializers& shared) {
    std::set<std::string> unique_names;
    for (const Weight& weight : weights_) {
      if (shared.contains(name_of(weight.value))) unique_names.emplace(name_of(weight.value));
    }
    const std::vector names(unique_names.begin(), unique_names.end());
    const std::vector<Owned<OrtValue>> replacements = shared.read(names);

    std::vector<std::function<ops::ConstantPtr()>> imports;
    for (const Weight& weight : weights_) {
      const auto [first, last] = std::ranges::equal_range(names, name_of(weight.value), std::less<>());
      const OrtValue* replacement = first != last ? replacements[first - names.begin()].get() : nullptr;
      imports.push_back(replacement != nullptr ? import_of_replacement(weight.value, replacement)
                                               : import_of(weight.value));
    }
    // Hashing the weights is much of the time that a large model takes to open.
    parallel_for(imports.size(), [&, host = current_host()](size_t i) {
      enter(host);
      *weights_[i].constant = imports[i]();
    });
  }

  std::function<ops::ConstantPtr()> import_of(const OrtValueInfo* value) const {
    if (const auto external = ExternalWeight::find(graph_, value)) return [external] { return external->read(); };
    // ORT loads other external data here.
    const auto* tensor = get<const OrtValue*>(api().ValueInfo_GetInitializerValue, value);
    ensure(tensor != nullptr, "an initializer has contents");
    return [tensor] { return import_tensor(tensor, ir::Constant::Bytes::kBorrow); };
  }

  static std::function<ops::ConstantPtr()> import_of_replacement(const OrtValueInfo* value, const OrtValue* tensor) {
    if (data_type_of(header_of(tensor).type) != type_of(value)) {
      reject("the initializer '{}' in the session's options is not of the model's type, {}", name_of(value),
             name_of(type_of(value)));
    }
    return [tensor] {
      const ops::ConstantPtr constant = import_tensor(tensor, ir::Constant::Bytes::kBorrow);
      runtime::spill(*constant);  // The tensor goes before the model does.
      return constant;
    };
  }

  const LaterUses& later_uses_;
  const OrtGraph* graph_ = nullptr;
  ops::Model model_;
  std::vector<Weight> weights_;
  std::vector<Scope> scopes_;  // The partition's, then those of the bodies being imported.
  std::unordered_set<std::string> taken_;
  size_t renamed_ = 0;
};

}  // namespace

std::optional<std::vector<ops::DeclaredAxis>> declared_shape(const OrtTensorTypeAndShapeInfo* info) {
  if (!api().TensorTypeAndShape_HasShape(info)) return std::nullopt;
  const auto sizes = get_all<int64_t>(api().GetDimensionsCount, api().GetDimensions, info);
  const auto names = get_all<const char*>(api().GetDimensionsCount, api().GetSymbolicDimensions, info);

  std::vector<ops::DeclaredAxis> shape;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] >= 0) {
      shape.emplace_back(sizes[axis]);
    } else {
      shape.emplace_back(std::string(names[axis] != nullptr ? names[axis] : ""));
    }
  }
  return shape;
}

ImportedPartition import_model(const OrtGraph* graph, const OrtNode* fused_node,
                               const std::set<std::string, std::less<>>& model_inputs, const LaterUses& later_uses,
                               SharedInitializers& shared) {
  return Importer(later_uses).import(graph, fused_node, model_inputs, shared);
}

}  // namespace pumice::ep
