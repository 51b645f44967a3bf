// The random operators, and Dropout.
//
// The generator is counter-based: each number is a hash of the seed, the count of runs and its own index, so threads
// share no state. The count of runs comes from the extra input that rng_state.cc gives to the operators that it lists.
#include <bit>
#include <cmath>
#include <numbers>
#include <span>

#include "base/hash.h"
#include "ops/algorithms/search.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Expr word(uint64_t bits) { return ir::Scalar::from_integer(DataType::kUint64, static_cast<int64_t>(bits)); }

// Element `n` of the SplitMix64 stream that starts at `state` (Steele, Lea and Flood, "Fast splittable pseudorandom
// number generators", 2014). It can be computed without the elements before it.
Expr splitmix64(const Expr& state, const Expr& n) {
  Expr z = state + (n + 1) * word(0x9e3779b97f4a7c15);
  z = (z ^ (z >> 30)) * word(0xbf58476d1ce4e5b9);
  z = (z ^ (z >> 27)) * word(0x94d049bb133111eb);
  return z ^ (z >> 31);
}

size_t rng_state_input(const Call& op) { return op.node().inputs.size() - 1; }

// A node with no seed attribute takes the session's entropy, mixed with its output's name so that nodes differ.
Expr seed_of(const Call& op) {
  if (const Attribute* seed = op.node().find("seed")) {
    const auto* real = std::get_if<float>(seed);
    const uint64_t bits = real ? std::bit_cast<uint32_t>(*real) : static_cast<uint64_t>(op.get<int64_t>("seed"));
    return word(hash_bytes(std::as_bytes(std::span(&bits, 1))));
  }
  return op.input(rng_state_input(op))({1}) ^ word(hash_bytes(std::as_bytes(std::span(op.node().outputs[0]))));
}

// This run's random number `n`, uniform in [0, 1). It has as many bits as `type` holds exactly, so that it cannot round
// up to 1.
Expr uniform(const Call& op, const Dim& n, DataType type) {
  const Expr stream = splitmix64(seed_of(op), op.input(rng_state_input(op))({0}));
  const int bits = type == DataType::kFloat64    ? 53
                   : type == DataType::kFloat16  ? 11
                   : type == DataType::kBfloat16 ? 8
                                                 : 24;
  return cast(splitmix64(stream, cast(Expr::size(n), DataType::kUint64)) >> (64 - bits), evaluated_as(type)) *
         std::ldexp(1.0, -bits);
}

Dim position_of(const Index& i) { return flatten(i, extents_of(i)); }

using Distribution = Expr (*)(const Call& op, const Dim& n, DataType type);

Expr between(const Call& op, const Dim& n, DataType type) {
  const double low = op.real("low", 0);
  return low + (op.real("high", 1) - low) * uniform(op, n, type);
}

// The Box-Muller transform, which turns two uniform numbers into a normal one.
Expr normal(const Call& op, const Dim& n, DataType type) {
  const Expr radius = sqrt(-2 * log(1 - uniform(op, 2 * n, evaluated_as(type))));
  const Expr angle = 2 * std::numbers::pi * uniform(op, 2 * n + 1, evaluated_as(type));
  return op.real("mean", 0) + op.real("scale", 1) * radius * ir::apply(Op::kCos, {angle});
}

Value sampled(Call& op, Distribution distribution, DataType type, const Shape& shape) {
  op.require(is_float(type), "dtype is {}, not a float", name_of(type));
  return op.map(type, shape, [&](const Index& i) { return distribution(op, position_of(i), type); });
}

Lowering of_shape(Distribution distribution) {
  return [=](Call& op) {
    const auto shape = op.get<std::vector<int64_t>>("shape");
    return sampled(op, distribution, op.type("dtype", DataType::kFloat32), {shape.begin(), shape.end()});
  };
}

Lowering like_input(Distribution distribution) {
  return [=](Call& op) { return sampled(op, distribution, op.type("dtype", op.input(0).type), op.input(0).shape); };
}

Outputs lower_bernoulli(Call& op) {
  const Value& p = op.input(0);
  return op.map(op.type("dtype", p.type), p.shape,
                [&](const Index& i) { return less(uniform(op, position_of(i), evaluated_as(p.type)), p(i)); });
}

// Inverse transform sampling: a sample is the first class whose cumulative probability exceeds a uniform number.
Outputs lower_multinomial(Call& op) {
  const Value& logits = op.input(0);
  const int64_t samples = op.integer("sample_size", 1);
  op.require(logits.rank() == 2 && op.at_most(1, logits.shape[1]),
             "the input must be a matrix with at least one class");
  op.require(samples >= 1, "sample_size is {}", samples);
  const DataType real = evaluated_as(logits.type);
  const Dim& classes = logits.shape[1];

  NodeBuilder node(op);
  const Index at = node.loop_over(logits.shape, {1});
  const Value odds = node.store(real, at, exp(logits(at) - node.combine(Op::kMax, logits(at))));
  const Value totals = prefix_scan(op, Op::kAdd, real, odds.shape, 1, odds);
  return op.map(op.type("dtype", DataType::kInt32), {logits.shape[0], samples}, [&](const Index& i) {
    const Expr target = uniform(op, position_of(i), real) * totals({i[0], classes - 1});
    return partition_point(op, classes - 1, classes,
                           [&](const Dim& c) { return less_equal(totals({i[0], c}), target); });
  });
}

Outputs lower_dropout(Call& op) {
  const Value& x = op.input(0);
  const DataType mask_type = op.version() < 10 ? x.type : DataType::kBool;
  if (!op.has_input(2) || !op.holds(op.host_scalar(2))) {
    return std::vector{x, op.map(mask_type, x.shape, [](const Index&) { return ir::truth(true); })};
  }
  const DataType real = evaluated_as(x.type);
  const Expr ratio = cast(op.has_input(1) ? op.host_scalar(1) : 0.5, real);
  op.require(op.holds(less_equal(0, ratio) & less(ratio, 1)), "ratio must be at least 0 and below 1");
  const Value mask =
      op.map(mask_type, x.shape, [&](const Index& i) { return less_equal(ratio, uniform(op, position_of(i), real)); });
  return std::vector{
      op.map(x.type, x.shape, [&](const Index& i) { return x(i) * cast(mask(i), real) * (1 / (1 - ratio)); }), mask};
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", 15, kFloats, Signature(1, 1, "dtype seed"), lower_bernoulli},
      {"Dropout", 7, kFloats, Signature(3, 2, "ratio seed"), lower_dropout},
      {"Multinomial", 7, kFloats, Signature(1, 1, "dtype sample_size seed"), lower_multinomial},
      {"RandomNormal", 1, kFloats, Signature(0, 1, "dtype mean scale seed shape"), of_shape(normal)},
      {"RandomNormalLike", 1, kAnyType, Signature(1, 1, "dtype mean scale seed"), like_input(normal)},
      {"RandomUniform", 1, kFloats, Signature(0, 1, "dtype high low seed shape"), of_shape(between)},
      {"RandomUniformLike", 1, kAnyType, Signature(1, 1, "dtype high low seed"), like_input(between)},
  };
}

}  // namespace pumice::ops
