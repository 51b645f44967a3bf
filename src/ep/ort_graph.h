// Reads ORT's graphs. The pointers and names that come back live as long as the graph.
#pragma once

#include <string_view>
#include <vector>

#include "ep/ort.h"
#include "ir/data_type.h"

namespace pumice::ep {

// Producers come before their consumers.
std::vector<const OrtNode*> nodes_of(const OrtGraph* graph);
std::vector<const OrtValueInfo*> inputs_of(const OrtGraph* graph);
std::vector<const OrtValueInfo*> outputs_of(const OrtGraph* graph);
std::vector<const OrtValueInfo*> initializers_of(const OrtGraph* graph);
// The node that has `graph` as a body, or null for the main graph.
const OrtNode* parent_of(const OrtGraph* graph);
// Whether it may come from a .ort file. That format keeps no graph's name, and ONNX requires one.
bool is_ort_format(const OrtGraph* graph);

std::string_view name_of(const OrtNode* node);
std::string_view domain_of(const OrtNode* node);  // Empty for ai.onnx.
std::string_view op_of(const OrtNode* node);
std::string_view provider_of(const OrtNode* node);  // Empty until a provider has claimed the node.
// An omitted optional is null.
std::vector<const OrtValueInfo*> inputs_of(const OrtNode* node);
std::vector<const OrtValueInfo*> outputs_of(const OrtNode* node);
// The values from around a node that its bodies read.
std::vector<const OrtValueInfo*> implicit_inputs_of(const OrtNode* node);
// Both kinds, without the omitted ones.
std::vector<const OrtValueInfo*> all_inputs_of(const OrtNode* node);

struct Body {
  std::string_view attribute;
  const OrtGraph* graph;
};
std::vector<Body> bodies_of(const OrtNode* node);

std::string_view name_of(const OrtValueInfo* value);
bool is_constant(const OrtValueInfo* value);
bool is_initializer(const OrtValueInfo* value);  // A constant, or an input's default.
bool is_from_outer_scope(const OrtValueInfo* value);
// These throw Fault::kUnsupported unless the value is a tensor, and the second unless Pumice has its type.
const OrtTensorTypeAndShapeInfo* tensor_info_of(const OrtValueInfo* value);
ir::DataType type_of(const OrtValueInfo* value);

}  // namespace pumice::ep
