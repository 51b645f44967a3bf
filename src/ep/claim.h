// Decides which of a graph's nodes Pumice runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/device_profile.h"
#include "ep/ort.h"

namespace pumice::ep {

// Why Pumice cannot run `node` with all its bodies, if there is a reason.
std::optional<std::string> reason_to_decline(const OrtNode* node, const DeviceProfile& profile);

struct Claim {
  std::vector<std::vector<const OrtNode*>> partitions;
  std::vector<const OrtNode*> unfused_ifs;  // See if_kernel.h.
};

// `graph` is the main graph or a body.
Claim claim(const OrtGraph* graph, const DeviceProfile& profile);

}  // namespace pumice::ep
