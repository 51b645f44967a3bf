#include "ep/ort_graph.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "base/error.h"
#include "ep/ort_tensor.h"

namespace pumice::ep {
namespace {

using Value = const OrtValueInfo*;

std::string name_of_missing_type(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING: return "string";
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64: return "complex64";
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128: return "complex128";
    default: return fmt::format("number {}", static_cast<int>(type));
  }
}

}  // namespace

std::vector<const OrtNode*> nodes_of(const OrtGraph* graph) {
  return get_all<const OrtNode*>(api().Graph_GetNumNodes, api().Graph_GetNodes, graph);
}

std::vector<Value> inputs_of(const OrtGraph* graph) {
  return get_all<Value>(api().Graph_GetNumInputs, api().Graph_GetInputs, graph);
}

std::vector<Value> outputs_of(const OrtGraph* graph) {
  return get_all<Value>(api().Graph_GetNumOutputs, api().Graph_GetOutputs, graph);
}

std::vector<Value> initializers_of(const OrtGraph* graph) {
  return get_all<Value>(api().Graph_GetNumInitializers, api().Graph_GetInitializers, graph);
}

const OrtNode* parent_of(const OrtGraph* graph) { return get<const OrtNode*>(api().Graph_GetParentNode, graph); }

bool is_ort_format(const OrtGraph* graph) { return *get<const char*>(api().Graph_GetName, graph) == '\0'; }

std::string_view name_of(const OrtNode* node) { return get<const char*>(api().Node_GetName, node); }

std::string_view domain_of(const OrtNode* node) {
  const std::string_view domain = get<const char*>(api().Node_GetDomain, node);
  return domain == "ai.onnx" ? "" : domain;
}

std::string_view op_of(const OrtNode* node) { return get<const char*>(api().Node_GetOperatorType, node); }

std::string_view provider_of(const OrtNode* node) {
  const char* name = get<const char*>(api().Node_GetEpName, node);
  return name != nullptr ? name : "";
}

std::vector<Value> inputs_of(const OrtNode* node) {
  return get_all<Value>(api().Node_GetNumInputs, api().Node_GetInputs, node);
}

std::vector<Value> outputs_of(const OrtNode* node) {
  return get_all<Value>(api().Node_GetNumOutputs, api().Node_GetOutputs, node);
}

std::vector<Value> implicit_inputs_of(const OrtNode* node) {
  return get_all<Value>(api().Node_GetNumImplicitInputs, api().Node_GetImplicitInputs, node);
}

std::vector<Value> all_inputs_of(const OrtNode* node) {
  std::vector<Value> values = inputs_of(node);
  std::ranges::copy(implicit_inputs_of(node), std::back_inserter(values));
  std::erase(values, nullptr);
  return values;
}

std::vector<Body> bodies_of(const OrtNode* node) {
  const auto count = get<size_t>(api().Node_GetNumSubgraphs, node);
  if (count == 0) return {};
  std::vector<const OrtGraph*> graphs(count);
  std::vector<const char*> attributes(count);
  check(api().Node_GetSubgraphs(node, graphs.data(), count, attributes.data()));

  std::vector<Body> bodies(count);
  for (size_t i = 0; i < count; ++i) bodies[i] = {attributes[i], graphs[i]};
  return bodies;
}

std::string_view name_of(Value value) { return get<const char*>(api().GetValueInfoName, value); }

bool is_constant(Value value) { return get<bool>(api().ValueInfo_IsConstantInitializer, value); }

bool is_initializer(Value value) {
  return is_constant(value) || get<bool>(api().ValueInfo_IsOptionalGraphInput, value);
}

bool is_from_outer_scope(Value value) { return get<bool>(api().ValueInfo_IsFromOuterScope, value); }

const OrtTensorTypeAndShapeInfo* tensor_info_of(Value value) {
  const OrtTypeInfo* type = nullptr;
  const Owned<OrtStatus> failure(api().GetValueInfoTypeInfo(value, &type));
  if (failure || type == nullptr) fail(Fault::kUnsupported, "the type of '{}' is unknown", name_of(value));
  if (get<ONNXType>(api().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) {
    fail(Fault::kUnsupported, "'{}' is not a dense tensor", name_of(value));
  }
  return get<const OrtTensorTypeAndShapeInfo*>(api().CastTypeInfoToTensorInfo, type);
}

ir::DataType type_of(Value value) {
  const auto onnx_type = get<ONNXTensorElementDataType>(api().GetTensorElementType, tensor_info_of(value));
  if (const auto type = data_type_of(onnx_type)) return *type;
  fail(Fault::kUnsupported, "'{}' has the element type {}, which Pumice lacks", name_of(value),
       name_of_missing_type(onnx_type));
}

}  // namespace pumice::ep
