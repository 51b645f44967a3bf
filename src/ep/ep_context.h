// EPContext nodes: ONNX Runtime's way to ship a compiled model. Each holds one partition, in the form of
// engine/compiled_model.h, either in an attribute or in a file beside the model.
#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>

#include "engine/compiled_model.h"
#include "ep/execution/partition_kernel.h"
#include "ep/ort.h"

namespace pumice::ep {

// From the session's config entries "ep.context_*".
struct ContextSettings {
  bool writes = false;
  bool embeds = false;
  bool keeps_precision = true;       // Whether a compiled model runs in its own, and not in the session's.
  std::filesystem::path model_path;  // Of the compiled model. May be empty.
};

// Whether it is an EPContext node that Pumice wrote.
bool is_own_context(const OrtNode* node);

// Those of `graph` that the bodies of nodes outside `partitions` read. ORT stores an initializer only if it is an input
// of a node of the main graph, so an EPContext node lists these after its real inputs.
std::set<std::string> initializers_for_bodies(const OrtGraph* graph,
                                              std::span<const std::vector<const OrtNode*>> partitions);

// Makes the node that takes the place of `fused_node`, and writes its file. `number` counts the session's partitions.
Owned<OrtNode> write_context(const OrtGraph* graph, const OrtNode* fused_node, const engine::CompiledModel& compiled,
                             const ContextSettings& settings, size_t number,
                             const std::set<std::string>& kept_initializers);

// The types of all the values of a partition's nodes.
std::set<ir::DataType> types_in(const OrtGraph* graph);

struct LoadedContext {
  std::shared_ptr<const void> bytes;  // The constants borrow these, until an Executable has been made of the model.
  ImportedPartition partition;
  runtime::CompiledShaders shaders;
};

// `graph` has just one such node. ORT enforces the shapes of `model_inputs`.
LoadedContext read_context(const OrtGraph* graph, const OrtNode* fused_node, const ContextSettings& settings,
                           const std::set<std::string, std::less<>>& model_inputs, const DeviceProfile& profile);

}  // namespace pumice::ep
