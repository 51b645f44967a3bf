// How attention is cut into workgroups.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/device_profile.h"

namespace pumice::kernels {

constexpr int kAttentionChunk = 8;       // Halves in 16 bytes.
constexpr int kAttentionPartBytes = 48;  // A `Part` of glsl/attention_single.glsl.

struct AttentionProblem {
  int64_t batch = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;              // Of a query or key.
  int64_t width = 0;              // Of a value.
  bool is_fixed = false;          // Otherwise the choice is among a few, since each is another shader.
  bool has_as_many_keys = false;  // As queries, whatever the sizes.
};

struct AttentionBlock {
  enum class Kind : uint8_t { kStaged, kRegisters, kSingle } kind{};
  int threads = 0;
  int queries = 0;
  int keys = 0;   // In one step of the online softmax.
  int depth = 0;  // This and the width are padded.
  int width = 0;
  int key_workers = 1;  // For kRegisters: that share out the keys of a step.

  int shared_bytes(const DeviceProfile& profile) const;
  int64_t tiles(const AttentionProblem& problem) const;
  std::string name() const;
};

MatrixShape attention_fragment(const DeviceProfile& profile);

AttentionBlock choose_block(const DeviceProfile& profile, const AttentionProblem& problem);
// Those that fit the device, and are worth measuring.
std::vector<AttentionBlock> promising_blocks(const DeviceProfile& profile, const AttentionProblem& problem);

}  // namespace pumice::kernels
