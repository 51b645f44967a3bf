// The unit in which kernels move memory.
#pragma once

#include "hardware/device_profile.h"

namespace pumice::kernels {

// A chunk is the widest load that a thread makes: a uvec4, with eight halves or four floats.
constexpr int kChunkBytes = 16;
constexpr int kChunkRegisters = 4;

// The flag that scratch.glsl keeps in shared memory, rounded up to a chunk.
constexpr int kScratchSharedBytes = kChunkBytes;

// Where mma.glsl emulates the matrix units, each thread passes a chunk of both operands through shared memory.
inline int mma_shared_bytes_per_thread(const DeviceProfile& profile) {
  return profile.fragment_layout == FragmentLayout::kEmulatedMma ? 2 * kChunkBytes : 0;
}

}  // namespace pumice::kernels
