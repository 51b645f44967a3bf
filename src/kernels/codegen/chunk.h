// The unit in which kernels move memory.
#pragma once

namespace pumice::kernels {

// A chunk is the widest load that a thread makes: a uvec4, with eight halves or four floats.
constexpr int kChunkBytes = 16;
constexpr int kChunkRegisters = 4;
constexpr int kChunkHalves = 8;

// The flag that scratch.glsl keeps in shared memory, rounded up to a chunk.
constexpr int kScratchSharedBytes = kChunkBytes;

}  // namespace pumice::kernels
