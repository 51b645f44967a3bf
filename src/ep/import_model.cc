#include "ep/import_model.h"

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
#include "ep/external_data.h"
#include "ep/import_node.h"
#include "ep/ort_graph.h"

namespace pumice::ep {
namespace {

std::optional<std::vector<ops::DeclaredAxis>> declared_shape(const OrtValueInfo* value) {
  const OrtTensorTypeAndShapeInfo* info = tensor_info_of(value);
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

class Importer {
 public:
  ops::Model import(const OrtGraph* graph, const OrtNode* fused_node,
                    const std::set<std::string, std::less<>>& model_inputs) && {
    graph_ = graph;
    scopes_.emplace_back();
    for (const OrtValueInfo* input : inputs_of(fused_node)) {
      model_.inputs.push_back({define(input, scopes_.back()), type_of(input), declared_shape(input)});
      model_.inputs.back().shape_is_enforced = model_inputs.contains(name_of(input));
    }
    import_nodes(graph, model_);
    for (const OrtValueInfo* output : outputs_of(fused_node)) model_.outputs.push_back(resolve(output));
    // Hashing the weights is much of the time that a large model takes to open.
    parallel_for(imports_.size(), [&](size_t i) { imports_[i](); });
    return std::move(model_);
  }

 private:
  // From ORT's names, which two bodies may share, to the model's, which are unique.
  using Scope = std::unordered_map<std::string_view, std::string>;

  void import_nodes(const OrtGraph* graph, ops::Model& model) {
    for (const OrtNode* source : nodes_of(graph)) {
      ops::Node node = import_node(source);
      for (size_t i = 0; const OrtValueInfo* input : inputs_of(source)) {
        node.inputs[i++] = input != nullptr ? resolve(input) : "";
      }
      for (const Body& body : bodies_of(source)) node.attributes.emplace(body.attribute, import_body(body.graph));
      for (size_t i = 0; const OrtValueInfo* output : outputs_of(source)) {
        node.outputs[i++] = output != nullptr ? define(output, scopes_.back()) : "";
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
    while (!taken_.insert(name).second) name = fmt::format("{}#{}", original, ++renamed_);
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

  void import_later(const OrtValueInfo* value, ops::ConstantPtr& constant) {
    if (const auto external = ExternalWeight::find(graph_, value)) {
      imports_.emplace_back([&constant, external] { constant = external->read(); });
      return;
    }
    // ORT loads other external data here.
    const auto* tensor = get<const OrtValue*>(api().ValueInfo_GetInitializerValue, value);
    ensure(tensor != nullptr, "an initializer has contents");
    imports_.emplace_back([&constant, tensor] { constant = import_tensor(tensor, ir::Constant::Bytes::kBorrow); });
  }

  const OrtGraph* graph_ = nullptr;
  ops::Model model_;
  std::vector<std::function<void()>> imports_;  // Of the weights.
  std::vector<Scope> scopes_;                   // The partition's, then those of the bodies being imported.
  std::unordered_set<std::string> taken_;
  size_t renamed_ = 0;
};

}  // namespace

ops::Model import_model(const OrtGraph* graph, const OrtNode* fused_node,
                        const std::set<std::string, std::less<>>& model_inputs) {
  return Importer().import(graph, fused_node, model_inputs);
}

}  // namespace pumice::ep
