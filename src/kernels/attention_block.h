// How attention is cut into workgroups.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/device_profile.h"

namespace pumice::kernels {

constexpr int kAttentionRun = 8;  // Neighbouring keys that a thread scores together.

struct AttentionProblem {
  int64_t batch = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;              // Of a query or key.
  int64_t width = 0;              // Of a value.
  bool is_fixed = false;          // Otherwise the choice is among a few, since each is another shader.
  bool has_as_many_keys = false;  // As queries, whatever the sizes.
  bool half_operands = false;
};

struct AttentionBlock {
  enum class Kind : uint8_t { kStaged, kRegisters, kPlain, kSingle } kind{};
  int chunk = 8;  // Elements in 16 bytes of an operand.
  int threads = 0;
  int queries = 0;
  int keys = 0;   // In one step of the online softmax.
  int depth = 0;  // This and the width are padded.
  int width = 0;
  int key_workers = 1;  // For kRegisters and kPlain: that share out the keys of a step.
  int team = 0;         // For kPlain: the threads that share four queries.

  int shared_bytes(const DeviceProfile& profile) const;
  // For kSingle: a `Part` of glsl/attention_single.glsl for each chunk of the values.
  int part_bytes() const { return 6 * width; }
  int64_t tiles(const AttentionProblem& problem) const;
  std::string name() const;
};

MatrixShape attention_fragment(const DeviceProfile& profile);

AttentionBlock choose_block(const DeviceProfile& profile, const AttentionProblem& problem);
// Those that fit the device, and are worth measuring.
std::vector<AttentionBlock> promising_blocks(const DeviceProfile& profile, const AttentionProblem& problem);

}  // namespace pumice::kernels
