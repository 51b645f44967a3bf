#include "kernels/attention/layout.h"

#include <algorithm>
#include <bit>

#include "base/numbers.h"
#include "kernels/codegen/chunk.h"

namespace pumice::kernels::attention {

Fragment::Fragment(const DeviceProfile& profile)
    : shape(profile.has_mma_layout() ? MatrixShape{16, 16, 16} : profile.matrix.value()),
      threads(profile.has_mma_layout() ? 32 : profile.subgroup_size) {}

Layout::Layout(const DeviceProfile& profile, const Problem& problem, const AttentionVariant& variant)
    : chunk(problem.half_operands && variant.kind != AttentionVariant::Kind::kSimt ? 8 : 4) {
  int key_chunks = 0;
  int value_chunks = 0;
  const auto pad_heads = [&](int64_t key_multiple, int64_t value_multiple) {
    key_size = static_cast<int>(round_up(problem.key_size, key_multiple));
    value_size = static_cast<int>(round_up(problem.value_size, value_multiple));
    key_chunks = key_size / chunk;
    value_chunks = value_size / chunk;
  };
  const auto place_lines = [&](int between_keys, int between_values) {
    key_pitch = between_keys;
    value_pitch = between_values;
    value_start = variant.keys * key_pitch;
    return value_start + variant.keys * value_pitch;
  };

  switch (variant.kind) {
    case AttentionVariant::Kind::kSimt:
      pad_heads(int64_t{chunk} * variant.query_lanes, int64_t{chunk} * variant.query_lanes);
      chunks = std::max(place_lines(key_chunks, value_chunks), value_chunks / variant.query_lanes * variant.threads);
      break;
    case AttentionVariant::Kind::kMma: {
      pad_heads(32, 32);  // A chunk for each lane of a quad.
      // Slices exchange their outputs, and one more chunk with their softmaxes' state.
      const int exchanged = variant.key_slices > 1 ? (value_chunks + 1) * variant.threads : 0;
      // Eight lanes read four chunks of each of two keys at once, so those must lie an odd number of fours apart.
      chunks = std::max(place_lines(key_chunks | 4, value_chunks + 1), exchanged);
      shared_bytes = variant.threads * mma_shared_bytes_per_thread(profile);
      break;
    }
    case AttentionVariant::Kind::kCoopmat: {
      const MatrixShape fragment = Fragment(profile).shape;
      pad_heads(fragment.k, fragment.n);
      line_start = place_lines(key_chunks + 1, value_chunks + 1);
      line_pitch = variant.keys / 4 + 1;
      // The queries pass through the array first, on their way to the registers.
      chunks = std::max(line_start + variant.queries * line_pitch, variant.queries * key_pitch);
      break;
    }
    case AttentionVariant::Kind::kDecoding: {
      // Shuffles need a power of two of lanes for each key.
      const auto head = static_cast<int64_t>(
          std::bit_ceil(static_cast<uint64_t>(std::max({problem.key_size, problem.value_size, int64_t{chunk}}))));
      pad_heads(head, head);
      // A Part is three vectors of half a chunk's floats. The third holds two floats and padding.
      part_bytes = value_chunks * 3 * (chunk / 2) * static_cast<int>(sizeof(float));
      shared_bytes = kScratchSharedBytes + part_bytes * variant.threads / variant.subgroup_size;
      break;
    }
  }
  shared_bytes += kChunkBytes * chunks;

  const auto own_share = [&](int line_chunks) {
    return ceil_div(int64_t{variant.keys} * line_chunks, variant.threads);
  };
  const auto prefetched = static_cast<int>(kChunkRegisters * (own_share(key_chunks) + own_share(value_chunks)));
  // The queries, the outputs and a block's scores, which the threads of one slice hold between them.
  const int query_registers = key_size * kChunkRegisters / chunk + value_size;
  const int held = variant.queries * (query_registers + variant.keys / variant.key_slices);
  int own = held * variant.key_slices / variant.threads;
  if (variant.kind == AttentionVariant::Kind::kSimt)
    own = variant.lane_queries * query_registers / variant.query_lanes + 2 * kKeyRun;
  if (variant.kind == AttentionVariant::Kind::kDecoding) own = prefetched + 2 * chunk;  // It keeps two blocks.
  registers = own + prefetched + profile.architecture->attention.other_registers;
}

}  // namespace pumice::kernels::attention
