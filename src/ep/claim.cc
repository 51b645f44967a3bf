#include "ep/claim.h"

#include <string_view>
#include <unordered_map>

#include "base/error.h"
#include "ep/if_kernel.h"
#include "ep/import_node.h"
#include "ep/ort_graph.h"
#include "ep/partition.h"
#include "ops/support.h"

namespace pumice::ep {
namespace {

std::vector<ir::DataType> types_of(const OrtNode* node) {
  std::vector<ir::DataType> types;
  for (const auto& values : {inputs_of(node), outputs_of(node)}) {
    for (const OrtValueInfo* value : values) {
      if (value != nullptr) types.push_back(type_of(value));
    }
  }
  return types;
}

std::optional<std::string> reason_in_bodies(const OrtNode* node, const DeviceProfile& profile) {
  for (const Body& body : bodies_of(node)) {
    if (op_of(node) != "If" || !domain_of(node).empty()) return "Pumice leaves loops to ONNX Runtime";
    for (const OrtNode* inner : nodes_of(body.graph)) {
      const std::string_view provider = provider_of(inner);
      if (provider == kProviderName) continue;
      if (const auto reason = reason_to_decline(inner, profile)) {
        return fmt::format("its {} has a {} node: {}", body.attribute, op_of(inner), *reason);
      }
      if (!provider.empty()) return fmt::format("its {} has a node that {} runs", body.attribute, provider);
    }
  }
  return std::nullopt;
}

bool can_claim(const OrtNode* node, const DeviceProfile& profile) {
  return provider_of(node).empty() && !reason_to_decline(node, profile);
}

bool can_fuse(const OrtNode* node, const DeviceProfile& profile) {
  return (host_can_fuse_if() || bodies_of(node).empty()) && can_claim(node, profile);
}

std::vector<Vertex> vertices_of(const std::vector<const OrtNode*>& nodes, const DeviceProfile& profile) {
  std::vector<Vertex> vertices;
  std::unordered_map<std::string_view, size_t> producers;
  for (const OrtNode* node : nodes) {
    Vertex vertex{.supported = can_fuse(node, profile)};
    for (const auto& values : {inputs_of(node), implicit_inputs_of(node)}) {
      for (const OrtValueInfo* value : values) {
        if (value == nullptr) continue;
        if (const auto producer = producers.find(name_of(value)); producer != producers.end()) {
          vertex.producers.push_back(producer->second);
        } else if (!is_constant(value)) {
          vertex.reads_graph_input = true;
        }
      }
    }
    for (const OrtValueInfo* value : outputs_of(node)) {
      if (value != nullptr) producers.emplace(name_of(value), vertices.size());
    }
    vertices.push_back(std::move(vertex));
  }
  return vertices;
}

}  // namespace

std::optional<std::string> reason_to_decline(const OrtNode* node, const DeviceProfile& profile) {
  try {
    if (auto reason = reason_in_bodies(node, profile)) return reason;
    const std::vector<ir::DataType> types = types_of(node);
    return ops::reason_to_decline(import_node(node), types, profile);
  } catch (const Error& error) {
    return error.what();
  }
}

Claim claim(const OrtGraph* graph, const DeviceProfile& profile) {
  // ORT offers bodies before their parent. Those of an If that will be fused stay whole, to be imported with it.
  if (const OrtNode* parent = parent_of(graph); parent != nullptr && can_fuse(parent, profile)) return {};

  const std::vector<const OrtNode*> nodes = nodes_of(graph);
  Claim result;
  for (const std::vector<size_t>& indices : partition(vertices_of(nodes, profile))) {
    auto& members = result.partitions.emplace_back();
    for (const size_t index : indices) members.push_back(nodes[index]);
  }
  if (host_can_fuse_if()) return result;

  for (const OrtNode* node : nodes) {
    if (!bodies_of(node).empty() && can_claim(node, profile)) result.unfused_ifs.push_back(node);
  }
  return result;
}

}  // namespace pumice::ep
