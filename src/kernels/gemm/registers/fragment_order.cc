#include "kernels/gemm/registers/fragment_order.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "ir/loops.h"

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
  return span_of(right.lanes, kK) <= FragmentOrder::kStepChunks && span_of(right.elements, kK) >= 2 &&
         lanes_come_first(right, kN);
}

}  // namespace

std::optional<FragmentOrder> FragmentOrder::of(const DeviceProfile& profile, int chunk_elements) {
  if (!profile.mma_layout) return std::nullopt;
  FragmentOrder order(Mma(profile, /*is_transposed=*/false), chunk_elements);
  return order.is_usable() ? std::optional(std::move(order)) : std::nullopt;
}

FragmentOrder::FragmentOrder(Mma mma, int chunk_elements)
    : mma_(std::move(mma)),
      chunk_elements_(chunk_elements),
      fragment_{
          .m = mma_.shape.n, .n = 1 << distinct(mma_.layout.left.lanes).size(), .k = kStepChunks * chunk_elements},
      takes_chunks_(can_take_chunks(mma_.layout.right)),
      lhs_lanes_(1 << distinct(mma_.layout.right.lanes).size()),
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
  return fragment_.n >= mma_.shape.m && fragment_.k >= mma_.shape.k && lane_columns() >= kVectorColumns &&
         !left.elements.empty() && !right.elements.empty() &&
         along(sums.lanes, kN) == bits_of(kN, row_run() * row_lanes(), row_run());
}

int FragmentOrder::lane_chunks() const {
  return kStepChunks / (takes_chunks() ? span_of(mma_.layout.right.lanes, kK) : 1);
}

int FragmentOrder::row_run() const {
  const AxisBits lanes = along(mma_.layout.sums.lanes, kN);
  return lanes.empty() ? 1 : lanes.front().place;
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

void FragmentOrder::define_weights(ShaderWriter& shader) const {
  const ir::Contract& contract = *shader.node().as<ir::Contract>();
  const std::optional<ir::PackedCodes>& codes = contract.packed_codes;
  const auto address = [](ir::TensorId id) { return Parameter{.kind = Parameter::Kind::kAddress, .tensor = id}; };
  const ir::GemmLoops sizes = ir::GemmLoops::of(shader.node()).extents();
  const ir::Dim steps = ceil_div(sizes.k, fragment_.k);
  shader.define({{"PACKED", address(codes ? codes->codes : contract.rhs.id())},
                 {"PANELS", ceil_div(sizes.n, fragment_.n)},
                 {"K_STEPS", steps},
                 {"CODE_BITS", codes ? codes->bits : 0}});
  if (!codes) return;
  shader.define({{"SCALES", address(codes->scales)},
                 {"BLOCKS", ceil_div(steps * fragment_.k, codes->block)},
                 {"BLOCK", codes->block},
                 {"HALF_SCALES", shader.graph().tensors[codes->scales].storage == ir::DataType::kFloat16},
                 {"ZERO_POINT", codes->zero_point}});
  if (codes->zero_points >= 0) shader.define({{"ZERO_POINTS", address(codes->zero_points)}});
}

void FragmentOrder::define(ShaderWriter& shader) const {
  const auto& [left, right, sums] = mma_.layout;
  mma_.define(shader);
  define_weights(shader);
  shader.define({{"CHUNK", chunk_elements_},
                 {"PANEL", fragment_.n},
                 {"TAKES_CHUNKS", takes_chunks()},
                 {"LANE_CHUNKS", lane_chunks()},
                 {"K_LANE_MASK", lane_mask(right, kK)},
                 {"WEIGHT_LANE", moved_bits("own_lane", left.lanes, distinct(left.lanes))},
                 {"WEIGHT_COLUMN", moved_bits("own_lane", left.lanes, columns_)},
                 {"WEIGHT_K", moved_bits("own_lane", left.lanes, k_)},
                 {"ROW_LANES", row_lanes()},
                 {"ROW_RUN", row_run()},
                 {"SUM_OF_COLUMN", moved_bits("i", columns_, join(along(sums.elements, kM), wider_))}});
}

}  // namespace pumice::kernels::gemm
