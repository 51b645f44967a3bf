// The sizes that follow from a variant of attention: of its padded heads, and of what it keeps in shared memory.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/attention/score_order.h"
#include "kernels/variant.h"

namespace pumice::kernels::attention {

struct Problem {
  int64_t batch = 0;  // With the heads.
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t key_size = 0;  // The channels of a query or a key.
  int64_t value_size = 0;
  bool is_fixed = false;           // Otherwise the choice is among a few variants, since each is another shader.
  bool is_self_attention = false;  // There are as many keys as queries, whatever the sizes.
  bool half_operands = false;
};

// One multiplication on the matrix units, and the threads that make it.
struct Fragment {
  explicit Fragment(const DeviceProfile& profile);

  std::optional<ScoreOrder> order;  // Without one, attention cannot use the matrix units.
  MatrixShape shape;
  int threads = 0;
};

// Shared memory is an array of 16-byte chunks. It holds a block of keys and then one of values, a line for each key.
// With head slices it holds only one of them at a time. The same array carries the partial results that threads join.
struct Layout {
  Layout(const DeviceProfile& profile, const Fragment& fragment, const Problem& problem,
         const AttentionVariant& variant);

  int chunk = 0;     // Elements in 16 bytes of an operand.
  int key_size = 0;  // This and the next are padded.
  int value_size = 0;

  // In chunks. A pitch is the distance between lines, which is padded against bank conflicts.
  int key_pitch = 0;
  int value_pitch = 0;
  int value_start = 0;
  int chunks = 0;

  // For kDecoding, which has none of the above: a `Part` of decoding.glsl for each chunk of a value.
  int part_bytes = 0;
  int shared_bytes = 0;

  int registers = 0;  // An estimate of those that one thread needs.
};

}  // namespace pumice::kernels::attention
