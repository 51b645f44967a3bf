#include "kernels/gemm/registers/fragment_order.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

namespace pumice::kernels::gemm {

using enum MatrixAxis;
using ir::join;

namespace {

bool has(const AxisBits& bits, const AxisBit& bit) { return std::ranges::count(bits, bit) != 0; }

// The bits of `order` that are among `bits`.
AxisBits those_of(AxisBits order, const AxisBits& bits) {
  std::erase_if(order, [&](const AxisBit& bit) { return !has(bits, bit); });
  return order;
}

bool can_take_chunks(const FragmentLayout& right) {
  return span_of(right.lanes, kK) <= Partition::kStepChunks && span_of(right.elements, kK) >= 2 &&
         lanes_come_first(right, kN);
}

}  // namespace

std::optional<FragmentOrder> FragmentOrder::of(const DeviceProfile& profile, int chunk_elements) {
  if (!profile.mma_layout) return std::nullopt;
  FragmentOrder order(Mma::of(profile, /*is_transposed=*/false), chunk_elements);
  return order.is_usable() ? std::optional(std::move(order)) : std::nullopt;
}

FragmentOrder::FragmentOrder(Mma mma, int chunk_elements)
    : mma_(std::move(mma)),
      chunk_elements_(chunk_elements),
      fragment_{.m = mma_.shape.n,
                .n = 1 << distinct(mma_.layout.left.lanes).size(),
                .k = Partition::kStepChunks * chunk_elements},
      takes_chunks_(can_take_chunks(mma_.layout.right)),
      wider_(bits_of(kM, fragment_.n, mma_.shape.m)),
      deeper_(bits_of(kK, fragment_.k, mma_.shape.k)) {
  const auto& [left, right, sums] = mma_.layout;
  k_ = takes_chunks() ? join(join(along(right.elements, kK), deeper_), along(right.lanes, kK))
                      : bits_of(kK, fragment_.k);
  // Of the columns that a lane sums, those whose weights it also holds come first.
  columns_ = join(along(sums.elements, kM), wider_);
  std::ranges::stable_partition(columns_, [&](const AxisBit& bit) { return !has(mma_.layout.left.lanes, bit); });
  columns_ = join(columns_, along(sums.lanes, kM));
}

bool FragmentOrder::is_usable() const {
  const auto& [left, right, sums] = mma_.layout;
  const Partition own = partition();
  return fragment_.n >= mma_.shape.m && fragment_.k >= mma_.shape.k && own.lane_columns >= Partition::kVectorColumns &&
         !left.elements.empty() && !right.elements.empty() &&
         along(sums.lanes, kN) == bits_of(kN, own.row_run * own.row_lanes, own.row_run);
}

Partition FragmentOrder::partition() const {
  const auto& [left, right, sums] = mma_.layout;
  const AxisBits row_lanes = along(sums.lanes, kN);
  const int lane_chunks = Partition::kStepChunks / (takes_chunks() ? span_of(right.lanes, kK) : 1);
  return {.fragment = fragment_,
          .lanes = mma_.lanes,
          .instruction_k = mma_.shape.k,
          .emulation_bytes = mma_.shared_bytes(mma_.lanes),
          .lhs_lanes = 1 << distinct(right.lanes).size(),
          .lane_chunks = lane_chunks,
          .lhs_padding = lane_chunks == 1 ? 0 : 1,  // See `swizzled` in mma_subtile.glsl.
          .row_lanes = span_of(sums.lanes, kN),
          .row_run = row_lanes.empty() ? 1 : row_lanes.front().place,
          .lane_columns = fragment_.n / span_of(sums.lanes, kM)};
}

AxisBits FragmentOrder::own_weights() const { return join(join(mma_.left_order(), deeper_), wider_); }

bool FragmentOrder::has_whole_columns() const {
  const AxisBits own = along(own_weights(), kM);
  return takes_chunks() && mma_.is_symmetric() && std::equal(own.begin(), own.end(), columns_.begin());
}

PackedLayout FragmentOrder::by_operands() const { return packed(own_weights(), chunk_elements_); }

PackedLayout FragmentOrder::by_columns() const {
  return packed(those_of(join(k_, columns_), own_weights()), chunk_elements_);
}

PackedLayout FragmentOrder::by_words(int word_codes) const {
  const AxisBits words(k_.begin() + std::countr_zero(static_cast<unsigned>(word_codes)), k_.end());
  return packed(those_of(join(columns_, words), own_weights()), kChunkRegisters);
}

// The lanes take turns, a chunk at a time.
PackedLayout FragmentOrder::packed(const AxisBits& own, int chunk_elements) const {
  AxisBits bits = own;
  const AxisBits lanes = distinct(mma_.layout.left.lanes);
  bits.insert(bits.begin() + std::countr_zero(static_cast<unsigned>(chunk_elements)), lanes.begin(), lanes.end());

  PackedLayout layout{{Digit::kN, fragment_.n}, {Digit::kK, fragment_.k}};
  for (const AxisBit& bit : std::views::reverse(bits)) {
    const AxisBits& order = bit.axis == kK ? k_ : columns_;
    const Digit digit{.of = bit.axis == kK ? Digit::kK : Digit::kN,
                      .place = int64_t{1} << (std::ranges::find(order, bit) - order.begin()),
                      .radix = 2};
    if (Digit& last = layout.back(); last.radix != 0 && last.of == digit.of && last.place == 2 * digit.place) {
      last = {.of = digit.of, .place = digit.place, .radix = 2 * last.radix};
    } else {
      layout.push_back(digit);
    }
  }
  return layout;
}

void FragmentOrder::define(ShaderWriter& shader) const {
  const auto& [left, right, sums] = mma_.layout;
  mma_.define(shader);
  partition().define(shader);
  shader.define({{"TAKES_CHUNKS", takes_chunks()},
                 {"K_LANE_MASK", lane_mask(right, kK)},
                 {"WEIGHT_LANE", moved_bits("own_lane", left.lanes, distinct(left.lanes))},
                 {"WEIGHT_COLUMN", moved_bits("own_lane", left.lanes, columns_)},
                 {"WEIGHT_K", moved_bits("own_lane", left.lanes, k_)},
                 {"SUM_OF_COLUMN", moved_bits("i", columns_, join(along(sums.elements, kM), wider_))}});
}

}  // namespace pumice::kernels::gemm
