#include "kernels/attention/score_order.h"

#include <algorithm>
#include <utility>

#include "kernels/codegen/chunk.h"

namespace pumice::kernels::attention {

using enum MatrixAxis;
using ir::join;

namespace {

constexpr int kOutputVector = 4;

AxisBits only(AxisBits bits, MatrixAxis axis) {
  std::ranges::replace_if(bits, [&](const AxisBit& bit) { return bit.axis != axis; }, AxisBit{});
  return bits;
}

int mask_of(const AxisBits& lanes, const AxisBits& bits) {
  return bits.empty() ? 0 : 1 << (std::ranges::find(lanes, bits.front()) - lanes.begin());
}

}  // namespace

std::optional<ScoreOrder> ScoreOrder::of(const DeviceProfile& profile) {
  if (profile.mma_layout) {
    for (const bool is_transposed : {false, true}) {
      if (ScoreOrder order(Mma::of(profile, is_transposed)); order.is_usable()) return order;
    }
  }
  const std::optional<Mma> opaque = Mma::opaque(profile);
  return opaque ? std::optional(ScoreOrder(*opaque)) : std::nullopt;
}

ScoreOrder::ScoreOrder(Mma mma) : mma_(std::move(mma)) {
  const auto& [left, right, sums] = mma_.layout;
  const int pair = kLeastKeyFragments * mma_.shape.n;
  // A lane's own scores come first, in their order. They fill its weights in that order too, but for the last bits of
  // an operand, which are left for the scores that it gathers from other lanes.
  keys_ = join(along(sums.elements, kN), bits_of(kN, pair, mma_.shape.n));
  weights_ = along(left.elements, kK);
  AxisBits lane_keys;
  AxisBits lane_weights;
  for (const AxisBit& bit : along(sums.lanes, kN)) {
    AxisBit weight = left.lanes[std::ranges::find(sums.lanes, bit) - sums.lanes.begin()];
    if (weight.axis == kNone && !weights_.empty()) {
      weight = weights_.back();
      weights_.pop_back();
      gathered_.push_back(bit);
    }
    lane_keys.push_back(bit);
    lane_weights.push_back(weight);
  }
  weights_ = join(weights_, bits_of(kK, pair, mma_.shape.k));
  // The lanes take turns after each run.
  const auto after_run = [](AxisBits& bits) { return bits.begin() + std::min<ptrdiff_t>(std::ssize(bits), 3); };
  keys_.insert(after_run(keys_), lane_keys.begin(), lane_keys.end());
  weights_.insert(after_run(weights_), lane_weights.begin(), lane_weights.end());
}

bool ScoreOrder::is_usable() const {
  const auto& [left, right, sums] = mma_.layout;
  const int columns = span_of(sums.elements, kN);
  const bool spreads_queries_alike = only(left.lanes, kM) == only(sums.lanes, kM) && lanes_come_first(sums, kM);
  // Otherwise the keys are loaded as a cooperative matrix, which takes the channels in their own order.
  const bool pairs_channels = mma_.is_symmetric() || span_of(left.lanes, kK) == 1;
  return spreads_queries_alike && pairs_channels && span_of(sums.elements, kM) <= 2 &&
         kLeastKeyFragments * columns >= kKeyRun && kLeastKeyFragments * mma_.shape.n >= mma_.shape.k &&
         span_of(left.elements, kK) >= 4 && gathered_.size() <= 1 && output_lanes().size() <= 1;
}

int ScoreOrder::step() const { return std::max(mma_.shape.k, kChunkHalves * span_of(mma_.layout.left.lanes, kK)); }

int ScoreOrder::lane_chunks() const { return step() / (kChunkHalves * span_of(mma_.layout.left.lanes, kK)); }

// The lane bits that part a vector of neighbouring outputs.
AxisBits ScoreOrder::output_lanes() const {
  AxisBits bits = along(mma_.layout.sums.lanes, kN);
  std::erase_if(bits, [](const AxisBit& bit) { return bit.place >= kOutputVector; });
  return bits;
}

void ScoreOrder::define(ShaderWriter& shader) const {
  const FragmentLayout& sums = mma_.layout.sums;
  const int pair = kLeastKeyFragments * mma_.shape.n;
  const AxisBits channels = bits_of(kN, mma_.shape.n);
  const AxisBits swapped = output_lanes();
  mma_.define(shader);
  shader.define({{"STEP", step()},
                 {"IS_SYMMETRIC", mma_.is_symmetric() && !mma_.is_opaque},
                 {"KEY_LANE_MASK", lane_mask(sums, kN)},
                 {"KEY_LINE", moved_bits("key", keys_, bits_of(kN, pair))},
                 {"VALUE_LINE", moved_bits("key", weights_, bits_of(kK, pair))},
                 {"GATHER_MASK", mask_of(sums.lanes, gathered_)},
                 {"SWAP_MASK", mask_of(sums.lanes, swapped)},
                 {"SWAP_PLACE", swapped.empty() ? 0 : swapped.front().place},
                 {"LANE_CHANNEL", moved_bits("own_lane", sums.lanes, channels)},
                 {"OWN_CHANNEL", moved_bits("i", along(sums.elements, kN), channels)}});
}

}  // namespace pumice::kernels::attention
