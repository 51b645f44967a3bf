// DFT and STFT, by FFTs of any length. In this file a signal is a tensor of shape [rows, length, parts], whose last
// axis holds either a real number, or a real and an imaginary part.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

constexpr int64_t kLongestTransform = 1 << 24;
// A pass of radix r takes r multiplications for each output. Small prime factors of the length are merged into radices
// of up to kGoodRadix, to save passes. A length with a prime factor above kLargestRadix takes Bluestein's algorithm.
constexpr int64_t kGoodRadix = 16;
constexpr int64_t kLargestRadix = 61;

// The radix of each pass. Empty if the length has a prime factor above kLargestRadix.
std::optional<std::vector<int64_t>> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  for (int64_t prime = 2; prime <= kLargestRadix; ++prime) {
    for (; length % prime == 0; length /= prime) {
      if (radices.empty() || radices.back() * prime > kGoodRadix) radices.push_back(1);
      radices.back() *= prime;
    }
  }
  return length == 1 ? std::optional(radices) : std::nullopt;
}

// A table of the complex numbers exp(2 pi i turns(n)), which the host computes in float64. A row is (-sin, cos, sin),
// so that the real and the imaginary part of a complex product each read two neighbouring entries, with no branch.
Value twiddle_factors(Call& op, DataType type, int64_t count, const std::function<double(int64_t)>& turns) {
  std::vector<std::byte> bytes(3 * count * byte_size(type));
  std::byte* next = bytes.data();
  for (int64_t n = 0; n < count; ++n) {
    const double angle = 2 * std::numbers::pi * turns(n);
    for (const double entry : {-std::sin(angle), std::cos(angle), std::sin(angle)}) {
      // The sine or cosine of a multiple of pi / 2 becomes exactly 0.
      ir::Scalar::from_real(type, std::abs(entry) < 1e-15 ? 0 : entry).write(type, next);
      next += byte_size(type);
    }
  }
  return op.constant(std::make_shared<const ir::Constant>(type, std::vector<int64_t>{count, 3}, bytes));
}

// The real (`part` 0) or imaginary (1) part of the signal's element `source` times the twiddle factor `n` of `table`.
Expr times_twiddle(const Value& signal, const Dim& row, const Dim& source, const Value& table, const Dim& n,
                   const Dim& part) {
  const Expr of_real = signal({row, source, 0}) * table({n, part + 1});
  return signal.shape[2] == 1 ? of_real : of_real + signal({row, source, 1}) * table({n, part});
}

// A mixed-radix Cooley-Tukey FFT in Stockham's form, which needs no bit-reversal permutation. Each pass is one node.
// Before a pass, a row holds `length / done` finished transforms of size `done`. `sign` is that of the exponent.
Value stockham_fft(Call& op, Value signal, int sign) {
  const int64_t length = signal.shape[1].offset();
  const Value table = twiddle_factors(
      op, signal.type, length, [&](int64_t n) { return sign * static_cast<double>(n) / static_cast<double>(length); });
  int64_t done = 1;
  for (const int64_t radix : length == 1 ? std::vector<int64_t>{1} : *radices_of(length)) {
    const int64_t size = done * radix;
    const int64_t transforms = length / size;
    NodeBuilder node(op);
    const Index i = node.keep(Shape{signal.shape[0], transforms, size, 2});
    const Dim input = node.reduce(radix);
    const Expr term = times_twiddle(signal, i[0], (input * transforms + i[1]) * done + mod(i[2], done), table,
                                    mod(input * i[2], size) * transforms, i[3]);
    signal = node.store(signal.type, {signal.shape[0], length, 2}, {i[0], i[1] * size + i[2], i[3]}, node.sum(term));
    done = size;
  }
  return signal;
}

// Bluestein's algorithm, for a length with a large prime factor. It multiplies by a chirp, convolves with the chirp's
// conjugate by FFTs whose length is a power of two, and multiplies by the chirp again.
Value bluestein_fft(Call& op, const Value& signal, int sign) {
  const int64_t length = signal.shape[1].offset();
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const DataType type = signal.type;
  const Value chirp = twiddle_factors(op, type, length, [&](int64_t n) {
    return sign * static_cast<double>(n * n % (2 * length)) / static_cast<double>(2 * length);
  });
  const auto spectrum_of = [&](const Dim& rows, const Formula& formula) {
    return stockham_fft(op, op.map(type, {rows, padded, 2}, formula), -1);
  };

  const Value data = spectrum_of(signal.shape[0], [&](const Index& i) {
    return branch(below(i[1], length), times_twiddle(signal, i[0], i[1], chirp, i[1], i[2]), 0);
  });
  const Value filter = spectrum_of(1, [&](const Index& i) {
    const Dim distance = min(i[1], padded - i[1]);
    return branch(below(distance, length), chirp({distance, 1 - i[2]}) / static_cast<double>(padded), 0);
  });
  const Value product = op.map(type, data.shape, [&](const Index& i) {
    const Expr crossed = data({i[0], i[1], 1}) * filter({0, i[1], 1 - i[2]});
    return data({i[0], i[1], 0}) * filter({0, i[1], i[2]}) + where(below(i[2], 1), -crossed, crossed);
  });
  const Value convolved = stockham_fft(op, product, 1);
  return op.map(type, {signal.shape[0], length, 2},
                [&](const Index& i) { return times_twiddle(convolved, i[0], i[1], chirp, i[1], i[2]); });
}

// The passes depend on the length's prime factors, so the length is pinned: each new one needs a new program.
Value fft(Call& op, const Dim& rows, const Dim& free_length, const Dim& parts, int sign, const Formula& element) {
  const int64_t length = op.pin(free_length);
  op.require(length >= 0 && length <= kLongestTransform, "the length, {}, must be from 0 to 2^24", length);
  if (length == 0) return op.map(evaluated_as(op.input(0).type), {rows, 0, 2}, [](const Index&) { return Expr(0); });
  op.keep_precision();  // Unnormalised sums grow with the length, and would overflow fp16.
  const Value signal = op.map(evaluated_as(op.input(0).type), {rows, length, parts}, element);
  return radices_of(length) ? stockham_fft(op, signal, sign) : bluestein_fft(op, signal, sign);
}

// Reads a bin of the STFT. Exporters write its phase as atan(imaginary / real), which is NaN where both parts cancel to
// exactly 0, as they can in a constant frame. ONNX Runtime's CPU provider leaves rounding errors there instead, and
// vocoders rely on that. So a real part of 0 is replaced by 2^-60 of bin 0, which is far below any rounding error.
Expr bin_of(const Value& spectra, const Dim& row, const Dim& frequency, const Dim& part) {
  const Expr value = spectra({row, frequency, part});
  return where(below(part, 1) & equal(value, 0), spectra({row, 0, 0}) * 0x1p-60, value);
}

// How many bins of `spectra` go into the output.
int64_t bins_of(const Value& spectra, bool is_one_sided) {
  const int64_t length = spectra.shape[1].offset();
  return is_one_sided ? std::min(length / 2 + 1, length) : length;
}

int64_t parts_of(Call& op, const Value& x) {
  const int64_t parts = op.pin(x.shape.back());
  op.require(parts == 1 || parts == 2, "the last axis must have size 1 or 2");
  return parts;
}

Outputs lower_dft(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 2, "the input must have rank 2 or more");
  const int64_t parts = parts_of(op, x);
  const bool inverse = op.flag("inverse");
  const bool halves_output = op.flag("onesided") && !inverse;
  const bool mirrors_input = op.flag("onesided") && inverse;
  op.require(!op.flag("onesided") || parts == (inverse ? 2 : 1),
             "a one-sided transform is between a real signal and a complex spectrum");
  const int axis = op.axis(op.version() < 20 ? op.integer("axis", 1)
                           : op.has_input(2) ? op.pin(op.host_size(2))
                                             : -2,
                           x.rank());
  op.require(axis < x.rank() - 1, "the last axis holds the parts of a number, and cannot be transformed");
  const Dim& given = x.shape[axis];
  const Dim length = op.has_input(1) ? op.host_size(1) : mirrors_input ? 2 * (given - 1) : given;

  const auto others = [&](const Index& i) { return join(slice(i, 0, axis), slice(i, axis + 1, x.rank() - 1)); };
  const Shape rows = others(x.shape);
  const Value result = fft(op, element_count(rows), length, parts, inverse ? 1 : -1, [&](const Index& i) {
    Index source = join(unflatten(i[0], rows), {i[2]});
    source.insert(source.begin() + axis, mirrors_input ? min(i[1], length - i[1]) : i[1]);
    const Expr element = branch(below(source[axis], given), x(source), 0);
    return mirrors_input ? where(below(length, 2 * i[1]) & below(0, i[2]), -element, element) : element;
  });

  Shape shape = x.shape;
  shape[axis] = bins_of(result, halves_output);
  shape.back() = mirrors_input ? 1 : 2;
  return op.map(x.type, shape, [&](const Index& i) {
    return result({flatten(others(i), rows), i[axis], i.back()}) /
           (inverse ? static_cast<double>(result.shape[1].offset()) : 1);
  });
}

Outputs lower_stft(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() == 2 || x.rank() == 3, "the signal must have rank 2 or 3");
  const int64_t parts = x.rank() == 3 ? parts_of(op, x) : 1;
  const Dim hop = op.host_size(1);
  op.require(op.at_most(1, hop) && op.at_most(hop, INT32_MAX), "frame_step is {}", op.value_of(hop));
  const auto window = optional_input(op, 2);
  const Dim length = op.has_input(3) ? op.host_size(3) : window ? element_count(window->shape) : x.shape[1];
  if (window) require_shape(op, *window, {length}, "the window");
  op.require(op.at_most(length, x.shape[1]), "a frame of {} is longer than the signal", op.value_of(length));

  const Shape frames{x.shape[0], max(floor_div(x.shape[1] - length, max(hop, 1)), 0) + 1};
  const Value result = fft(op, element_count(frames), length, parts, -1, [&](const Index& i) {
    const Index frame = unflatten(i[0], frames);
    return x(slice(Index{frame[0], frame[1] * hop + i[1], i[2]}, 0, x.rank())) * (window ? (*window)({i[1]}) : 1);
  });
  return op.map(x.type, join(frames, {bins_of(result, op.flag("onesided", true)), 2}),
                [&](const Index& i) { return bin_of(result, flatten(slice(i, 0, 2), frames), i[2], i[3]); });
}

}  // namespace

Operators fft_operators() {
  return {
      {"DFT", 17, kFloats, Signature(3, 1, "axis inverse onesided"), lower_dft},
      {"STFT", 17, kFloats, Signature(4, 1, "onesided"), lower_stft},
  };
}

}  // namespace pumice::ops
