#include "kernels/codegen/mma.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "kernels/codegen/chunk.h"

namespace pumice::kernels {

using enum MatrixAxis;
using ir::join;

Mma Mma::of(const DeviceProfile& profile, bool is_transposed) {
  const MmaLayout layout = is_transposed ? transposed(profile.mma_layout.value()) : profile.mma_layout.value();
  return {.layout = layout,
          .shape = shape_of(layout),
          .lanes = lanes_of(layout),
          .is_transposed = is_transposed,
          .is_emulated = profile.emulates_mma};
}

std::optional<Mma> Mma::opaque(const DeviceProfile& profile) {
  if (!profile.matrix || profile.emulates_mma) return std::nullopt;
  const auto [m, n, k] = *profile.matrix;
  const int lanes = profile.subgroup_size;
  if (n != k || lanes < std::max(m, n) || m * k < lanes * kChunkHalves) return std::nullopt;
  // The lanes take a line each, and then share the lines.
  const auto by_lines = [&](MatrixAxis across, int lines, MatrixAxis along, int length) {
    const int run = lines * length / lanes;
    return FragmentLayout{.lanes = join(bits_of(across, lines), bits_of(along, length, run)),
                          .elements = bits_of(along, run)};
  };
  return Mma{.layout = {by_lines(kM, m, kK, k), by_lines(kN, n, kK, k), by_lines(kM, m, kN, n)},
             .shape = *profile.matrix,
             .lanes = lanes,
             .is_opaque = true};
}

bool Mma::is_symmetric() const { return along(layout.left.elements, kK) == along(layout.right.elements, kK); }

// On NVIDIA's GPUs this is the order of the instruction's registers, which differs from how the driver numbers them.
AxisBits Mma::left_order() const {
  AxisBits order = along(layout.left.elements, kK);
  const AxisBits rows = along(layout.left.elements, kM);
  order.insert(order.begin() + (order.empty() ? 0 : 1), rows.begin(), rows.end());
  return order;
}

int Mma::shared_bytes(int threads) const {
  if (is_opaque)
    return threads / lanes * shape.m * ((shape.n / 4 | 1) * kChunkBytes + byte_size(ir::DataType::kFloat32));
  return is_emulated ? threads / lanes * (shape.m + shape.n) * shape.k * byte_size(ir::DataType::kFloat16) : 0;
}

void Mma::define(ShaderWriter& shader) const {
  const auto& [left, right, sums] = layout;
  const AxisBits right_order = join(along(right.elements, kK), along(right.elements, kN));
  const AxisBits sum_order = join(along(sums.elements, kN), along(sums.elements, kM));
  const auto lane_along = [](const FragmentLayout& fragment, const AxisBits& bits) {
    return moved_bits("own_lane", fragment.lanes, bits);
  };
  shader.use_mma();
  shader.define({{"MMA_M", shape.m},
                 {"MMA_N", shape.n},
                 {"MMA_K", shape.k},
                 {"LANES", lanes},
                 {"IS_OPAQUE", is_opaque},
                 {"TRANSPOSED", is_transposed},
                 {"LEFT_ROWS", span_of(left.elements, kM)},
                 {"LEFT_DEPTH", span_of(left.elements, kK)},
                 {"RIGHT_COLUMNS", span_of(right.elements, kN)},
                 {"RIGHT_DEPTH", span_of(right.elements, kK)},
                 {"SUM_ROWS", span_of(sums.elements, kM)},
                 {"SUM_COLUMNS", span_of(sums.elements, kN)},
                 {"LEFT_M_LANE", lane_along(left, along(left.lanes, kM))},
                 {"LEFT_K_LANE", lane_along(left, along(left.lanes, kK))},
                 {"RIGHT_N_LANE", lane_along(right, along(right.lanes, kN))},
                 {"RIGHT_K_LANE", lane_along(right, along(right.lanes, kK))},
                 {"SUM_M_LANE", lane_along(sums, along(sums.lanes, kM))},
                 {"SUM_N_LANE", lane_along(sums, along(sums.lanes, kN))},
                 {"LEFT_ELEMENT", moved_bits("i", left_order(), left.elements)},
                 {"RIGHT_ELEMENT", moved_bits("i", right_order, right.elements)},
                 {"SUM_ELEMENT", moved_bits("i", sum_order, sums.elements)}});
  if (!is_emulated) return;

  const auto position = [&](const FragmentLayout& fragment, const AxisBits& order, const AxisBits& row_major) {
    return fmt::format("({} | {})", moved_bits("i", order, row_major), lane_along(fragment, row_major));
  };
  const AxisBits m = bits_of(kM, shape.m);
  const AxisBits n = bits_of(kN, shape.n);
  const AxisBits k = bits_of(kK, shape.k);
  shader.define({{"LEFT_POSITION", position(left, left_order(), join(k, m))},
                 {"RIGHT_POSITION", position(right, right_order, join(k, n))},
                 {"SUM_POSITION", position(sums, sum_order, join(n, m))}});
}

std::string moved_bits(std::string_view variable, const AxisBits& from, const AxisBits& to) {
  std::map<ptrdiff_t, int> masks;  // By how far their bits move up.
  for (ptrdiff_t bit = 0; bit < std::ssize(from); ++bit) {
    const auto found = std::ranges::find(to, from[bit]);
    if (found != to.end() && found->axis != kNone) masks[found - to.begin() - bit] |= 1 << bit;
  }
  std::vector<std::string> terms;
  for (const auto [shift, mask] : masks) {
    if (shift > 0) terms.push_back(fmt::format("({} & {}) << {}", variable, mask, shift));
    if (shift == 0) terms.push_back(fmt::format("{} & {}", variable, mask));
    if (shift < 0) terms.push_back(fmt::format("{} >> {} & {}", variable, -shift, mask >> -shift));
  }
  return terms.empty() ? "0" : fmt::format("({})", fmt::join(terms, " | "));
}

int lane_mask(const FragmentLayout& fragment, MatrixAxis axis) {
  int mask = 0;
  for (size_t bit = 0; bit < fragment.lanes.size(); ++bit) mask |= fragment.lanes[bit].axis == axis ? 1 << bit : 0;
  return mask;
}

bool lanes_come_first(const FragmentLayout& fragment, MatrixAxis axis) {
  return along(fragment.lanes, axis) == bits_of(axis, span_of(fragment.lanes, axis));
}

}  // namespace pumice::kernels
