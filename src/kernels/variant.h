// The choices that a kernel's shader depends on, beside its node. A variant is plain data, and is its own key.
#pragma once

#include <compare>
#include <cstdint>
#include <variant>

#include "hardware/architecture.h"

namespace pumice::kernels {

struct MapVariant {
  int components = 1;  // Of the vector that a thread stores.
  bool tiled = false;  // Threads walk two-dimensional tiles, as a transposition needs.

  auto operator<=>(const MapVariant&) const = default;
};

struct ReduceVariant {
  int row_threads = 1;     // That share a row.
  int subgroup_size = 0;   // 0 if it uses no subgroup operation.
  bool may_unroll = true;  // A thread's loop over a short row, which also lets it keep the row in registers.

  auto operator<=>(const ReduceVariant&) const = default;
};

struct StencilVariant {
  int pixels = 0;  // Neighbours that one thread takes.

  auto operator<=>(const StencilVariant&) const = default;
};

struct GemmVariant {
  GemmTile tile;
  int split_k = 1;        // Workgroups that share a tile, each with a part of K. The last to finish adds up their sums.
  int subgroup_size = 0;  // For a strategy that works with any. 0 leaves it to the driver.
  // If the tile is from another GPU's table, that table. It also says how far to unroll, and how much to load early.
  const Architecture* lender = nullptr;

  auto operator<=>(const GemmVariant&) const = default;
};

struct GemvVariant {
  int rows = 1;   // The most that it takes.
  int quads = 0;  // Of four columns, in a workgroup.
  int threads = 0;

  auto operator<=>(const GemvVariant&) const = default;
};

struct MmaGemvVariant {
  int rows = 1;       // The most that it takes.
  int panels = 1;     // Of the weight's columns, in a workgroup.
  int subgroups = 0;  // That share K.
  int steps = 0;      // Along K, that a subgroup loads at a time.
  auto operator<=>(const MmaGemvVariant&) const = default;
};

struct AttentionVariant {
  enum class Kind : uint8_t { kMma, kSimt, kDecoding } kind{};
  int threads = 0;
  int queries = 0;       // Of a workgroup.
  int keys = 0;          // In one block of the online softmax.
  int key_slices = 1;    // For kMma and kSimt: the parts of a block of keys that different threads take.
  int head_slices = 1;   // For the same two: the parts of a wide head that different subgroups take.
  int query_lanes = 0;   // For kSimt: the lanes that share a head.
  int lane_queries = 0;  // For kSimt: the queries that those lanes have.
  int split_blocks = 0;  // For kDecoding: the fewest blocks of keys that are worth another workgroup.
  int subgroup_size = 0;

  auto operator<=>(const AttentionVariant&) const = default;
};

struct ScanVariant {
  int row_threads = 1;  // That share a row.

  auto operator<=>(const ScanVariant&) const = default;
};

struct SortVariant {
  int padded_length = 0;  // Of a row: a power of two.

  auto operator<=>(const SortVariant&) const = default;
};

struct TransformVariant {
  int threads = 0;

  auto operator<=>(const TransformVariant&) const = default;
};

using Variant = std::variant<MapVariant, ReduceVariant, StencilVariant, GemmVariant, GemvVariant, MmaGemvVariant,
                             AttentionVariant, ScanVariant, SortVariant, TransformVariant>;

}  // namespace pumice::kernels
