#include "ep/import/import_node.h"

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "ep/ort_graph.h"
#include "ep/ort_tensor.h"

namespace pumice::ep {
namespace {

template <typename T>
T read_scalar(const OrtOpAttr* attribute, OrtOpAttrType type) {
  T value{};
  get<size_t>(api().ReadOpAttr, attribute, type, &value, sizeof value);
  return value;
}

template <typename Container>
Container read_array(const OrtOpAttr* attribute, OrtOpAttrType type) {
  // ORT tells the size by failing for lack of room.
  size_t bytes = 0;
  const Owned<OrtStatus> too_small(api().ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  Container values(bytes / sizeof(typename Container::value_type), {});
  if (bytes > 0) get<size_t>(api().ReadOpAttr, attribute, type, values.data(), bytes);
  return values;
}

// They arrive as one buffer, each ended by a zero.
std::vector<std::string> read_strings(const OrtOpAttr* attribute) {
  const auto buffer = read_array<std::string>(attribute, ORT_OP_ATTR_STRINGS);
  std::vector<std::string> strings;
  for (size_t start = 0; start < buffer.size(); start += strings.back().size() + 1) {
    strings.emplace_back(&buffer[start]);
  }
  return strings;
}

std::vector<std::string> names_of(std::span<const OrtValueInfo* const> values) {
  std::vector<std::string> names;
  for (const OrtValueInfo* value : values) names.emplace_back(value != nullptr ? name_of(value) : "");
  return names;
}

}  // namespace

ops::Attribute read_attribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  switch (type) {
    case ORT_OP_ATTR_INT: return read_scalar<int64_t>(attribute, type);
    case ORT_OP_ATTR_FLOAT: return read_scalar<float>(attribute, type);
    case ORT_OP_ATTR_STRING: return read_array<std::string>(attribute, type);
    case ORT_OP_ATTR_INTS: return read_array<std::vector<int64_t>>(attribute, type);
    case ORT_OP_ATTR_FLOATS: return read_array<std::vector<float>>(attribute, type);
    case ORT_OP_ATTR_STRINGS: return read_strings(attribute);
    case ORT_OP_ATTR_TENSOR: {
      const Owned<OrtValue> tensor(get<OrtValue*>(api().OpAttr_GetTensorAttributeAsOrtValue, attribute));
      return import_tensor(tensor.get(), ir::Constant::Bytes::kCopy);
    }
    default: fail(Fault::kUnsupported, "it is sparse, a type or a list of tensors");
  }
}

ops::Node import_node(const OrtNode* node) {
  ops::Node result{.name = std::string(name_of(node)),
                   .domain = std::string(domain_of(node)),
                   .op = std::string(op_of(node)),
                   .version = get<int>(api().Node_GetSinceVersion, node),
                   .inputs = names_of(inputs_of(node)),
                   .outputs = names_of(outputs_of(node))};
  for (const auto* attribute : get_all<const OrtOpAttr*>(api().Node_GetNumAttributes, api().Node_GetAttributes, node)) {
    const char* name = get<const char*>(api().OpAttr_GetName, attribute);
    try {
      const auto type = get<OrtOpAttrType>(api().OpAttr_GetType, attribute);
      if (type != ORT_OP_ATTR_GRAPH) result.attributes.emplace(name, read_attribute(attribute, type));
    } catch (const Error& error) {
      fail(Fault::kUnsupported, "the attribute '{}' cannot be read: {}", name, error.what());
    }
  }
  return result;
}

ops::ConstantPtr import_tensor(const OrtValue* tensor, ir::Constant::Bytes how) {
  const auto [onnx_type, shape] = header_of(tensor);
  const auto type = data_type_of(onnx_type);
  if (!type) fail(Fault::kUnsupported, "Pumice lacks its element type");
  return std::make_shared<const ir::Constant>(*type, std::vector(shape.begin(), shape.end()), host_bytes_of(tensor),
                                              how);
}

}  // namespace pumice::ep
