#include "kernels/attention/layout.h"

#include <algorithm>
#include <bit>

#include "base/numbers.h"
#include "kernels/codegen/chunk.h"

namespace pumice::kernels::attention {

Fragment::Fragment(const DeviceProfile& profile)
    : order(ScoreOrder::of(profile)),
      shape(order ? order->mma().shape : MatrixShape{}),
      threads(order ? order->mma().lanes : 0) {}

Layout::Layout(const DeviceProfile& profile, const Fragment& fragment, const Problem& problem,
               const AttentionVariant& variant)
    : chunk(problem.half_operands && variant.kind != AttentionVariant::Kind::kSimt ? 8 : 4) {
  int key_chunks = 0;
  int value_chunks = 0;
  const auto pad_heads = [&](int64_t key_multiple, int64_t value_multiple) {
    key_size = static_cast<int>(round_up(problem.key_size, key_multiple * variant.head_slices));
    value_size = static_cast<int>(round_up(problem.value_size, value_multiple * variant.head_slices));
    key_chunks = key_size / chunk;
    value_chunks = value_size / chunk;
  };
  const auto place_lines = [&](int between_keys, int between_values) {
    key_pitch = between_keys;
    value_pitch = between_values;
    value_start = variant.head_slices > 1 ? 0 : variant.keys * key_pitch;
    return std::max(variant.keys * key_pitch, value_start + variant.keys * value_pitch);
  };
  int query_copies = 1;  // The lanes that hold each element of a query.

  switch (variant.kind) {
    case AttentionVariant::Kind::kSimt:
      pad_heads(int64_t{chunk} * variant.query_lanes, int64_t{chunk} * variant.query_lanes);
      chunks = std::max({place_lines(key_chunks, value_chunks),
                         variant.head_slices > 1 ? kKeyRun / chunk * variant.threads : 0,
                         value_chunks / (variant.query_lanes * variant.head_slices) * variant.threads});
      break;
    case AttentionVariant::Kind::kMma: {
      const ScoreOrder& order = fragment.order.value();
      // The channels that give each thread a vector of outputs. Each key slice finishes as many of those.
      const int vector_channels = 4 * fragment.threads / fragment.shape.m;
      pad_heads(order.step(), std::max(fragment.shape.n, vector_channels * variant.key_slices));
      // Key slices exchange their outputs, and one more chunk with their softmaxes' state. Head slices exchange scores.
      int exchanged = variant.key_slices > 1 ? value_size / vector_channels + 1 : 0;
      if (variant.head_slices > 1) exchanged = variant.keys / vector_channels;
      // Where eight lanes read four chunks of each of two keys at once, those must lie an odd number of fours apart.
      const int between_keys = order.step() == 4 * chunk ? key_chunks | 4 : key_chunks + 1;
      chunks = std::max(place_lines(between_keys, value_chunks + 1), exchanged * variant.threads);
      shared_bytes = order.mma().shared_bytes(variant.threads);
      query_copies = fragment.threads / order.query_lanes();
      break;
    }
    case AttentionVariant::Kind::kDecoding: {
      // Shuffles need a power of two of lanes for each key.
      const auto head = static_cast<int64_t>(
          std::bit_ceil(static_cast<uint64_t>(std::max({problem.key_size, problem.value_size, int64_t{chunk}}))));
      pad_heads(head, head);
      // A Part is three vectors of half a chunk's floats. The third holds two floats and padding.
      part_bytes = variant.queries * value_chunks * 3 * (chunk / 2) * static_cast<int>(sizeof(float));
      shared_bytes = kScratchSharedBytes + part_bytes * variant.threads / variant.subgroup_size;
      break;
    }
  }
  shared_bytes += kChunkBytes * chunks;

  const auto own_share = [&](int line_chunks) {
    return ceil_div(int64_t{variant.keys} * line_chunks, variant.threads);
  };
  const auto prefetched =
      static_cast<int>(kChunkRegisters * (variant.head_slices > 1 ? own_share(std::max(key_chunks, value_chunks))
                                                                  : own_share(key_chunks) + own_share(value_chunks)));
  // The queries, the outputs and a block's scores, which the threads of one slice hold between them.
  const int query_registers = (query_copies * key_size * kChunkRegisters / chunk + value_size) / variant.head_slices;
  const int held = variant.queries * (query_registers + variant.keys / variant.key_slices);
  int own = held * variant.key_slices * variant.head_slices / variant.threads;
  if (variant.kind == AttentionVariant::Kind::kSimt)
    own = variant.lane_queries * query_registers / variant.query_lanes + 2 * kKeyRun;
  if (variant.kind == AttentionVariant::Kind::kDecoding)
    own = prefetched + 2 * chunk * variant.queries;  // It keeps two blocks.
  registers = own + prefetched + profile.architecture->attention.other_registers;
}

}  // namespace pumice::kernels::attention
