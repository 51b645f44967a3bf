// MatMulNBits and GatherBlockQuantized: the blockwise quantisation of language models' weights, with codes of 2 to 8
// bits and a scale for each block of them. Weights are dequantised where they are used, and never stored as floats.
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/quantized/affine.h"

namespace pumice::ops {
namespace {

int bits_of(const Call& op) {
  const int64_t bits = op.integer("bits", 4);
  op.require(bits == 2 || bits == 4 || bits == 8, "bits is {}, not 2, 4 or 8", bits);
  return static_cast<int>(bits);
}

// Reads `x` as a tensor of `shape`. Exporters write MatMulNBits' inputs either in their documented shape or flat, so
// only the number of elements is checked.
Formula as_matrix(Call& op, const Value& x, const Shape& shape, std::string_view what) {
  op.unify(element_count(x.shape), element_count(shape),
           fmt::format("the size of {} and that which it must have", what));
  return [=](const Index& i) { return x(unflatten(flatten(i, shape), x.shape)); };
}

enum MatMulInput : uint8_t { kActivations, kWeights, kScales, kZeroPoints, kBlockOfRow, kBias };

// The dequantised weight at [n, k]. Null if B is empty.
Formula weights_of(Call& op, int64_t size_n, int64_t size_k) {
  if (op.equals(element_count(op.input(kWeights).shape), 0)) return nullptr;
  const int bits = bits_of(op);
  const int64_t block_size = count_attribute(op, "block_size");
  op.require(block_size * bits % 8 == 0, "a block does not fill whole bytes");
  const Dim blocks = ceil_div(Dim(size_k), block_size);
  const Formula bytes = as_matrix(op, op.input(kWeights), {size_n, blocks * (block_size * bits / 8)}, "B");
  const Formula scales = as_matrix(op, op.input(kScales), {size_n, blocks}, "scales");
  if (op.has_input(kBlockOfRow)) {
    op.require(op.input(kBlockOfRow).rank() == 1 && op.at_most(size_k, op.input(kBlockOfRow).shape[0]),
               "g_idx must have an entry for each of K");
  }

  const bool are_packed = op.has_input(kZeroPoints) && is_integer(op.input(kZeroPoints).type);
  const Shape given{size_n, are_packed ? ceil_div(blocks, 8 / bits) : blocks};
  const Formula zero_points =
      op.has_input(kZeroPoints) ? as_matrix(op, op.input(kZeroPoints), given, "zero_points") : nullptr;
  return [=, &op](const Index& i) {
    const Dim block = op.has_input(kBlockOfRow) ? checked_position(op, op.input(kBlockOfRow)({i[1]}), blocks, "g_idx")
                                                : floor_div(i[1], block_size);
    const Expr code = code_at(bytes, i, bits);
    if (!zero_points) return dequantized(code, 1 << (bits - 1), scales({i[0], block}));
    if (are_packed) {
      return dequantized(code, code_at(zero_points, {i[0], block}, bits), scales({i[0], block}));
    }
    return dequantized(cast(code, DataType::kFloat32), zero_points({i[0], block}), scales({i[0], block}));
  };
}

Outputs lower_matmul_nbits(Call& op) {
  const Value& a = op.input(kActivations);
  op.require(a.rank() >= 1, "A is a scalar");
  const int64_t size_n = count_attribute(op, "N");
  const int64_t size_k = count_attribute(op, "K");
  op.unify(a.shape.back(), size_k, "the last size of A and K");
  if (op.has_input(kBias)) require_shape(op, op.input(kBias), {size_n}, "the bias");
  const auto bias = [&](const Index& i) { return op.has_input(kBias) ? op.input(kBias)({i.back()}) : 0; };
  const Shape shape = join(slice(a.shape, 0, a.rank() - 1), {size_n});
  const Formula weights = weights_of(op, size_n, size_k);
  if (!weights) return op.map(a.type, shape, bias);

  NodeBuilder node(op);
  const Index i = node.keep(shape);
  const Dim k = node.reduce(size_k);
  const Expr sum = node.contract(a(join(slice(i, 0, a.rank() - 1), {k})), weights({i.back(), k}), a.type);
  return node.store(a.type, i, sum + bias(i));
}

std::optional<std::string> is_prepacked(const Candidate& candidate) {
  if (!candidate.node.differs("weight_prepacked", int64_t{0})) return std::nullopt;
  return "its weights are packed for another provider";
}

Outputs lower_gather_block_quantized(Call& op) {
  const Value& data = op.input(0);
  const Value& indices = op.input(1);
  const Value& scales = op.input(2);
  const int gathered = op.axis(op.integer("gather_axis", 0), data.rank());
  const int blocked = op.axis(op.integer("quantize_axis", 1), data.rank());
  // A uint8 tensor may hold several 2-bit or 4-bit codes in each element, packed along its last axis.
  const bool in_bytes = data.type == DataType::kUint8;
  const int bits = in_bytes ? bits_of(op) : 8;
  const auto code = [&](const Value& codes, const Index& i) { return code_at(codes, i, bits); };
  Shape table = data.shape;
  table.back() = table.back() * (8 / bits);

  const Dim block_size =
      op.integer("block_size", 128) == 0 ? max(table[blocked], 1) : count_attribute(op, "block_size", 128);
  Shape blocks = table;
  blocks[blocked] = ceil_div(table[blocked], block_size);
  require_rank(scales, data.rank(), "scales");
  op.unify(scales.shape[blocked], blocks[blocked], "the numbers of scales and of blocks");
  const Formula scale = op.broadcast_to(scales, blocks);
  blocks.back() = ceil_div(blocks.back(), 8 / bits);
  if (op.has_input(3)) require_shape(op, op.input(3), blocks, "zero_points");

  const Shape shape = join(join(slice(table, 0, gathered), indices.shape), slice(table, gathered + 1));
  return op.map(scales.type, shape, [&](const Index& i) {
    const Expr size = Expr::size(table[gathered]);
    const Expr given = cast(indices(slice(i, gathered, gathered + indices.rank())), DataType::kInt64);
    const Dim row = Dim::of(where(less(given, 0), given + size, given));
    const Index at = join(join(slice(i, 0, gathered), {row}), slice(i, gathered + indices.rank()));
    Index block = at;
    block[blocked] = floor_div(at[blocked], block_size);
    const Expr zero_point = op.has_input(3) ? code(op.input(3), block) : in_bytes ? 1 << (bits - 1) : 0;
    // This operator defines an index out of range to give zeros.
    return branch(less_equal(-size, given) & less(given, size), dequantized(code(data, at), zero_point, scale(block)),
                  0);
  });
}

}  // namespace

Operators blockwise_operators() {
  constexpr TypeSet kReal{DataType::kBfloat16, DataType::kFloat16, DataType::kFloat32};
  return {
      microsoft({"GatherBlockQuantized", 1, kCodes | kBytes,
                 Signature(4, 1, "bits block_size gather_axis quantize_axis"), lower_gather_block_quantized}),
      microsoft({"MatMulNBits", 1, kReal, Signature(6, 1, "K N accuracy_level bits block_size weight_prepacked"),
                 lower_matmul_nbits, is_prepacked}),
  };
}

}  // namespace pumice::ops
