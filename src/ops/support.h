// Decides, when a graph is partitioned, whether Pumice can run a node.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "hardware/device_profile.h"
#include "ops/model.h"

namespace pumice::ops {

// The reason why the device cannot have tensors of this type, if there is one.
std::optional<std::string> reason_to_decline(ir::DataType type, const DeviceProfile& profile);

// The reason to decline `node` on this device, if there is one. `types` are those of the inputs that it has, and then
// of its outputs. Subgraphs are not looked at: the caller asks about their nodes one by one.
std::optional<std::string> reason_to_decline(const Node& node, std::span<const ir::DataType> types,
                                             const DeviceProfile& profile);

}  // namespace pumice::ops
