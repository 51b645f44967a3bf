// Packs a GEMM's weight that stays quantised: its codes, scales and zero points, each in the order of the kernel.
#pragma once

#include <optional>
#include <vector>

#include "hardware/device_profile.h"
#include "passes/weights/packed_layout.h"

namespace pumice::passes {

// What must agree for two quantised weights to be packed as one.
struct CodeFormat {
  int bits = 0;
  int64_t block = 0;
  std::optional<int> zero_point;  // Unset if the blocks have their own.
};

// Of a flattened GEMM's quantised weight. Nothing if the device's kernels would decode it from where it lies.
std::optional<CodeFormat> packed_format(const ir::Graph& graph, const ir::Node& gemm, const DeviceProfile& profile);

// Whether the GEMM has a fixed weight that pack_weights will pack, quantised or not.
bool will_be_packed(const ir::Graph& graph, const ir::Node& gemm, const DeviceProfile& profile);

// Does nothing if there is no such format. Returns the constants that can be read from the packed copies.
std::vector<Tie> pack_codes(ir::Graph& graph, ir::Node& gemm, const DeviceProfile& profile);

}  // namespace pumice::passes
