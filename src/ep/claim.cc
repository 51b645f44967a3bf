#include "ep/claim.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "engine/partition.h"
#include "ep/ep_context.h"
#include "ep/execution/if_kernel.h"
#include "ep/import/import_node.h"
#include "ep/ort_graph.h"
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

// Whether a node with bodies can join a partition, bodies and all.
bool can_fuse(const OrtNode* node, const DeviceProfile& profile) {
  return host_can_fuse_if() && can_claim(node, profile);
}

// Adds the values that the bodies of `node` read on the host. ORT offers bodies before their parent, so it is already
// settled which of their nodes are in partitions.
void collect_host_reads(const OrtNode* node, const DeviceProfile& profile,
                        std::unordered_set<std::string_view>& names) {
  const std::vector<Body> bodies = bodies_of(node);
  if (bodies.empty() || domain_of(node) == kProviderName || can_fuse(node, profile)) return;
  for (const Body& body : bodies) {
    for (const OrtNode* inner : nodes_of(body.graph)) {
      if (domain_of(inner) == kProviderName) continue;  // A partition.
      for (const OrtValueInfo* input : inputs_of(inner)) {
        if (input != nullptr) names.insert(name_of(input));
      }
      collect_host_reads(inner, profile, names);
    }
  }
}

enum class Placement : uint8_t { kPartition, kContext, kIfKernel, kHostKernel, kElsewhere };

// Puts each node in a partition if it can be, unless one of its tensors must be in host memory.
class Placer {
 public:
  Placer(const OrtGraph* graph, const DeviceProfile& profile, HostKernels& host_kernels)
      : graph_(graph), nodes_(nodes_of(graph)), host_kernels_(host_kernels) {
    for (size_t i = 0; const OrtNode* node : nodes_) {
      const bool is_whole = host_can_fuse_if() || bodies_of(node).empty();
      const Placement best = is_whole ? Placement::kPartition : Placement::kIfKernel;
      placements_.push_back(!can_claim(node, profile) ? Placement::kElsewhere
                            : is_own_context(node)    ? Placement::kContext
                                                      : best);
      collect_host_reads(node, profile, read_on_host_in_bodies_);
      for (const OrtValueInfo* value : all_inputs_of(node)) readers_[name_of(value)].push_back(i);
      for (const OrtValueInfo* value : outputs_of(node)) {
        if (value != nullptr) producers_.emplace(name_of(value), i);
      }
      ++i;
    }
  }

  Claim place(SharedInitializers& shared) && {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (placements_[i] == Placement::kContext) continue;
      if (placements_[i] != Placement::kPartition) need_inputs_on_host(nodes_[i]);
      // A partition fetches its shared constants as it compiles. ORT supplies any other only to a reader on the host.
      for (const OrtValueInfo* value : all_inputs_of(nodes_[i])) {
        if (is_initializer(value) && shared.contains(name_of(value)) && !(is_constant(value) && shared.is_readable())) {
          needed_on_host_.push_back(name_of(value));
        }
      }
    }
    if (parent_of(graph_) == nullptr) {
      for (const OrtValueInfo* value : inputs_of(graph_)) {
        if (read_on_host_in_bodies_.contains(name_of(value))) download_before_run(value);
      }
    }
    move_needed_values_to_host();
    group();
    return std::move(result_);
  }

 private:
  // ORT inserts no copies into a .ort model, so a CPU kernel there would take a device tensor's handle for a pointer.
  void need_inputs_on_host(const OrtNode* node) {
    if (!is_ort_format(graph_)) return;
    for (const OrtValueInfo* value : inputs_of(node)) {
      if (value != nullptr && !is_constant(value)) needed_on_host_.push_back(name_of(value));
    }
  }

  // For an input of the model that a body reads on the host. ORT would download it in the middle of a run, by when an
  // output in the same buffer may have overwritten it. If a node of the main graph also reads it on the host, ORT
  // downloads it before the run. So this moves one reader there.
  void download_before_run(const OrtValueInfo* input) {
    const std::vector<size_t>& readers = readers_[name_of(input)];
    const auto reads_on_host = [&](size_t i) {
      return placements_[i] != Placement::kPartition && std::ranges::count(inputs_of(nodes_[i]), input) != 0;
    };
    const auto first = std::ranges::find_if(readers, [&](size_t i) { return bodies_of(nodes_[i]).empty(); });
    if (is_ort_format(graph_)) return needed_on_host_.push_back(name_of(input));
    if (std::ranges::any_of(readers, reads_on_host)) return;
    if (first != readers.end()) return move_to_host(*first);
    needed_on_host_.push_back(name_of(input));
  }

  // A value lies where its producer puts it. One from outside the graph lies where its readers want it.
  void move_needed_values_to_host() {
    std::unordered_set<std::string_view> moved;
    while (!needed_on_host_.empty()) {
      const std::string_view name = needed_on_host_.back();
      needed_on_host_.pop_back();
      if (!moved.insert(name).second) continue;
      if (const auto producer = producers_.find(name); producer != producers_.end()) {
        move_to_host(producer->second);
        continue;
      }
      for (const size_t reader : readers_[name]) {
        if (placements_[reader] == Placement::kPartition) move_to_host(reader);
      }
    }
  }

  void move_to_host(size_t i) {
    if (placements_[i] != Placement::kPartition && placements_[i] != Placement::kIfKernel) return;
    const bool stays_on_gpu = host_kernels_.add(nodes_[i], parent_of(graph_) != nullptr);
    placements_[i] = stays_on_gpu ? Placement::kHostKernel : Placement::kElsewhere;
    if (stays_on_gpu) return;
    result_.displaced.push_back(nodes_[i]);
    need_inputs_on_host(nodes_[i]);
  }

  void group() {
    std::vector<engine::Vertex> vertices;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      engine::Vertex& vertex =
          vertices.emplace_back(engine::Vertex{.supported = placements_[i] == Placement::kPartition});
      if (placements_[i] == Placement::kContext) result_.partitions.push_back({nodes_[i]});
      if (placements_[i] == Placement::kIfKernel || placements_[i] == Placement::kHostKernel)
        result_.single_nodes.push_back(nodes_[i]);
      for (const OrtValueInfo* value : all_inputs_of(nodes_[i])) {
        if (const auto producer = producers_.find(name_of(value)); producer != producers_.end()) {
          vertex.producers.push_back(producer->second);
        } else if (!is_constant(value)) {
          vertex.reads_graph_input = true;
        }
      }
    }
    for (const std::vector<size_t>& indices : engine::partition(vertices)) {
      auto& members = result_.partitions.emplace_back();
      for (const size_t index : indices) members.push_back(nodes_[index]);
    }
  }

  const OrtGraph* graph_;
  std::vector<const OrtNode*> nodes_;
  HostKernels& host_kernels_;
  std::vector<Placement> placements_;
  std::unordered_map<std::string_view, size_t> producers_;
  std::unordered_map<std::string_view, std::vector<size_t>> readers_;
  std::unordered_set<std::string_view> read_on_host_in_bodies_;
  std::vector<std::string_view> needed_on_host_;
  Claim result_;
};

}  // namespace

std::optional<std::string> reason_to_decline(const OrtNode* node, const DeviceProfile& profile) {
  try {
    if (is_own_context(node)) return std::nullopt;
    if (auto reason = reason_in_bodies(node, profile)) return reason;
    const std::vector<ir::DataType> types = types_of(node);
    return ops::reason_to_decline(import_node(node), types, profile);
  } catch (const Error& error) {
    return error.what();
  }
}

Claim claim(const OrtGraph* graph, const DeviceProfile& profile, SharedInitializers& shared,
            HostKernels& host_kernels) {
  // ORT offers bodies before their parent. Those of an If that will be fused stay whole, to be imported with it.
  if (const OrtNode* parent = parent_of(graph); parent != nullptr && can_fuse(parent, profile)) return {};
  return Placer(graph, profile, host_kernels).place(shared);
}

}  // namespace pumice::ep
