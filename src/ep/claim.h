// Decides which of a graph's nodes Pumice runs, and how.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ep/execution/host_kernel.h"
#include "ep/import/shared_initializers.h"
#include "ep/ort.h"
#include "hardware/device_profile.h"

namespace pumice::ep {

// Why Pumice cannot run `node` with all its bodies, if there is a reason.
std::optional<std::string> reason_to_decline(const OrtNode* node, const DeviceProfile& profile);

struct Claim {
  std::vector<std::vector<const OrtNode*>> partitions;
  std::vector<const OrtNode*> single_nodes;  // See host_kernel.h and if_kernel.h.
  std::vector<const OrtNode*> displaced;     // Supported, but left to the CPU since they can be neither of those.
};

// `graph` is the main graph or a body. A node is left out of the partitions if one of its tensors must be in host
// memory, and then goes to `host_kernels`.
Claim claim(const OrtGraph* graph, const DeviceProfile& profile, SharedInitializers& shared, HostKernels& host_kernels);

}  // namespace pumice::ep
