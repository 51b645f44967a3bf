// The tables that go with a Fourier transform: window functions, and the mel filter bank.
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>

#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

constexpr int64_t kMostMelBands = 1 << 16;

DataType output_type(const Call& op) { return op.type("output_datatype", DataType::kFloat32); }
DataType working_type(const Call& op) {
  return output_type(op) == DataType::kFloat64 ? DataType::kFloat64 : DataType::kFloat32;
}

// A cosine-sum window: a0 - a1 cos(t) + a2 cos(2t), with t from 0 to 2 pi.
Lowering cosine_window(double a0, double a1, double a2) {
  return [=](Call& op) {
    const Dim size = op.host_size(0);
    op.require(op.at_most(0, size), "size {} is negative", op.value_of(size));
    const auto real = [&](const Dim& whole) { return cast(Expr::size(whole), working_type(op)); };
    return op.map(output_type(op), {size}, [&](const Index& i) {
      const Expr angle = real(i[0]) * (2 * std::numbers::pi / real(op.flag("periodic", true) ? size : size - 1));
      return a0 - a1 * ir::apply(Op::kCos, {angle}) + a2 * ir::apply(Op::kCos, {2 * angle});
    });
  };
}

// The frequency bins at which the triangular filters start, peak and end. They are rounded down, so a tiny error could
// move one by a whole bin. That is why the host computes them, in float64.
Value mel_edges(Call& op, int64_t bands, int64_t length) {
  const auto pinned = [&](size_t input) {
    const Expr bits = bit_cast(cast(op.host_scalar(input), DataType::kFloat64), DataType::kUint64);
    return std::bit_cast<double>(op.pin(Dim::of(bits)));
  };
  const double rate = pinned(2);
  const auto bin_of = [&](double hertz) { return std::floor(static_cast<double>(length + 1) * hertz / rate); };
  const std::array hertz{pinned(3), pinned(4)};
  for (const double edge : hertz) {
    op.require(bin_of(edge) >= 0 && 2 * bin_of(edge) <= static_cast<double>(length), "{} Hz is outside the spectrum",
               edge);
  }

  // The edges are evenly spaced in mel, which is proportional to log(1 + hertz / 700).
  const double low = std::log1p(hertz[0] / 700);
  const double step = (std::log1p(hertz[1] / 700) - low) / static_cast<double>(bands + 2);
  std::vector<int32_t> edges(bands + 2);
  for (size_t i = 0; i < edges.size(); ++i)
    edges[i] = static_cast<int32_t>(bin_of(700 * std::expm1(low + static_cast<double>(i) * step)));
  return op.constant(
      std::make_shared<const ir::Constant>(DataType::kInt32, std::vector{bands + 2}, std::as_bytes(std::span(edges))));
}

Outputs lower_mel_weight_matrix(Call& op) {
  const int64_t bands = op.pin(op.host_size(0));
  const int64_t length = op.pin(op.host_size(1));
  op.require(bands >= 0 && bands <= kMostMelBands, "num_mel_bins is {}", bands);
  op.require(length >= 0 && length <= INT32_MAX, "dft_length is {}", length);
  const Value edges = mel_edges(op, bands, length);
  return op.map(output_type(op), {length / 2 + 1, bands}, [&](const Index& i) {
    const Expr bin = cast(Expr::size(i[0]), working_type(op));
    const auto edge = [&](int n) { return cast(edges({i[1] + n}), working_type(op)); };
    const Expr foot = where(less(bin, edge(1)), edge(0), edge(2));
    const Expr slope = where(less(edge(0), bin) & less(bin, edge(2)), (bin - foot) / (edge(1) - foot), 0);
    return where(equal(bin, edge(1)), 1, slope);
  });
}

}  // namespace

Operators windows_mel_operators() {
  return {
      {"BlackmanWindow", 17, kIntegers, Signature(1, 1, "output_datatype periodic"), cosine_window(0.42, 0.5, 0.08)},
      {"HammingWindow", 17, kIntegers, Signature(1, 1, "output_datatype periodic"),
       cosine_window(25.0 / 46, 21.0 / 46, 0)},
      {"HannWindow", 17, kIntegers, Signature(1, 1, "output_datatype periodic"), cosine_window(0.5, 0.5, 0)},
      {"MelWeightMatrix", 17, kIntegers, Signature(5, 1, "output_datatype"), lower_mel_weight_matrix},
  };
}

}  // namespace pumice::ops
