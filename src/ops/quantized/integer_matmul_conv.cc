// Matrix products and convolutions of quantised operands: MatMulInteger, QLinearConv, QGemm, QAttention and their like.
// Each is lowered as an exact product of int32s. A pass then turns that into a product of bytes where it can.
#include "ops/attention/multi_head_attention.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"
#include "ops/math/matmul.h"
#include "ops/nn/conv.h"
#include "ops/quantized/affine.h"

namespace pumice::ops {
namespace {

// The axes that per-row and per-column scales and zero points run along, both in an operand and in the product.
constexpr int kRows = -2;
constexpr int kColumns = -1;

Expr real(const Expr& x) { return cast(x, DataType::kFloat32); }

// The codes minus their zero point.
Value center(Call& op, const Value& codes, const Formula& zero_point) {
  return op.map(is_float(codes.type) ? DataType::kFloat32 : DataType::kInt32, codes.shape,
                [&](const Index& i) { return centered(codes(i), zero_point(i)); });
}

Value center(Call& op, const Value& codes, size_t zero_point, int axis) {
  return center(op, codes, broadcast_parameter(op, zero_point, codes.shape, axis));
}

// Moves axis `from` so that it becomes axis `to`.
Value moved(Call& op, const Value& x, int from, int to) {
  const auto move = [](std::vector<Dim> axes, int source, int target) {
    const Dim axis = axes[source];
    axes.erase(axes.begin() + source);
    axes.insert(axes.begin() + target, axis);
    return axes;
  };
  return op.map(x.type, move(x.shape, from, to), [&](const Index& i) { return x(move(i, to, from)); });
}

// The inputs of QLinearConv and QLinearMatMul. QGemm starts with the same six.
enum QLinearInput : uint8_t { kA, kScaleA, kZeroA, kB, kScaleB, kZeroB, kScaleY, kZeroY, kBias };
// Turns int32 sums into the output's codes. The scales are combined in the same order as on ONNX Runtime's CPU
// provider, so that the codes round the same way.
Value requantize(Call& op, const Value& sums, int axis_a, int axis_b) {
  const Formula scale_a = broadcast_parameter(op, kScaleA, sums.shape, axis_a);
  const Formula scale_b = broadcast_parameter(op, kScaleB, sums.shape, axis_b);
  const Formula scale_y = broadcast_parameter(op, kScaleY, sums.shape, axis_a);
  const Formula zero_y = broadcast_parameter(op, kZeroY, sums.shape, axis_a);
  const DataType type = op.input(kZeroY).type;
  return op.map(type, sums.shape, [&](const Index& i) {
    return quantized(real(sums(i)) * (scale_a(i) * scale_b(i) / scale_y(i)), zero_y(i), type);
  });
}

Value center_image(Call& op, const Value& image, size_t zero_point) {
  Expr only = op.has_input(zero_point) ? op.scalar(zero_point) : 0;
  return center(op, image, [&](const Index&) { return only; });
}

Outputs lower_conv_integer(Call& op) {
  return convolve(op, center_image(op, op.input(0), 2), center(op, op.input(1), 3, 0), std::nullopt);
}

Outputs lower_qlinear_conv(Call& op) {
  const Value& x = op.input(kA);
  op.require(x.rank() >= 3, "the input must have rank 3 or more");
  op.require(op.equals(element_count(op.input(kScaleA).shape), 1), "x_scale must have one element");
  const int channels = op.flag("channels_last") ? x.rank() - 1 : 1;
  const Value sums = convolve(op, center_image(op, moved(op, x, channels, 1), kZeroA),
                              center(op, op.input(kB), kZeroB, 0), optional_input(op, kBias));
  return moved(op, requantize(op, sums, 1, 1), 1, channels);
}

Value multiply_codes(Call& op, size_t b, size_t zero_a, size_t zero_b) {
  return matmul(op, center(op, op.input(0), zero_a, kRows), center(op, op.input(b), zero_b, kColumns));
}

Outputs lower_matmul_integer16(Call& op) {
  const Value sums = multiply_codes(op, 1, 2, 3);
  const DataType type = is_unsigned(op.input(0).type) && is_unsigned(op.input(1).type) ? DataType::kUint32 : sums.type;
  return op.map(type, sums.shape, sums);
}

Outputs lower_qgemm(Call& op) {
  enum Input : uint8_t { kC = 6, kScale, kZero };
  const auto operand = [&](size_t input, const char* transposes, int axis) {
    require_rank(op.input(input), 2, "each operand");
    return center(op, moved(op, op.input(input), 0, op.flag(transposes) ? 1 : 0), input + 2, axis);
  };
  const Value sums = matmul(op, operand(kA, "transA", kRows), operand(kB, "transB", kColumns));
  const Formula bias = op.has_input(kC) ? op.broadcast_to(op.input(kC), sums.shape) : nullptr;
  const Formula scale_a = broadcast_parameter(op, kScaleA, sums.shape, kRows);
  const Formula scale_b = broadcast_parameter(op, kScaleB, sums.shape, kColumns);
  op.require(op.has_input(kScale) == op.has_input(kZero), "y_scale and y_zero_point must come together");
  const DataType type = op.has_input(kZero) ? op.input(kZero).type : DataType::kFloat32;
  return op.map(type, sums.shape, [&](const Index& i) {
    const Expr sum = real(sums(i) + (bias ? bias(i) : 0));
    const Expr scale = op.real("alpha", 1) * scale_a(i) * scale_b(i);
    return op.has_input(kZero) ? quantized(sum * (scale / op.scalar(kScale)), op.scalar(kZero), type) : sum * scale;
  });
}

// Turns int32 sums into floats, and adds the optional input number `bias`.
Value rescale(Call& op, const Value& sums, const Value& scale_a, const Value& scale_b, size_t bias) {
  const Formula row_scale = broadcast_parameter(op, scale_a, sums.shape, kRows);
  const Formula column_scale = broadcast_parameter(op, scale_b, sums.shape, kColumns);
  const Formula offset = op.has_input(bias) ? op.broadcast_to(op.input(bias), sums.shape) : nullptr;
  return op.map(scale_b.type, sums.shape, [&](const Index& i) {
    return real(sums(i)) * (row_scale(i) * column_scale(i)) + (offset ? offset(i) : 0);
  });
}

Outputs lower_matmul_integer_to_float(Call& op) {
  return rescale(op, multiply_codes(op, 1, 4, 5), op.input(2), op.input(3), 6);
}

Outputs lower_dynamic_quantize_matmul(Call& op) {
  const DynamicallyQuantized a = quantize_dynamically(op, op.input(0));
  const Value sums = matmul(op, center(op, a.codes, [&](const Index&) { return a.zero_point({}); }),
                            center(op, op.input(1), 3, kColumns));
  return rescale(op, sums, a.scale, op.input(2), 4);
}

Outputs lower_qattention(Call& op) {
  require_rank(op.input(0), 3, "the input");
  require_rank(op.input(1), 2, "the weights");
  const Value projected = rescale(op, multiply_codes(op, 1, 6, 7), op.input(3), op.input(4), 2);
  return self_attention(op, projected, {.mask_index = optional_input(op, 5), .past = optional_input(op, 8)});
}

std::optional<std::string> shares_buffer(const Candidate& candidate) {
  if (!candidate.node.differs("past_present_share_buffer", int64_t{0})) return std::nullopt;
  return "with past_present_share_buffer, no input says how much of the buffer is in use";
}

}  // namespace

Operators integer_matmul_conv_operators() {
  constexpr TypeSet kFloats8{DataType::kFloat8E4M3, DataType::kFloat8E4M3Uz, DataType::kFloat8E5M2,
                             DataType::kFloat8E5M2Uz};
  return {
      {"ConvInteger", 10, kBytes, Signature(4, 1, "auto_pad dilations group kernel_shape pads strides"),
       lower_conv_integer},
      {"MatMulInteger", 10, kBytes, Signature(4, 1), [](Call& op) { return multiply_codes(op, 1, 2, 3); }},
      {"QLinearConv", 10, kBytes, Signature(9, 1, "auto_pad dilations group kernel_shape pads strides"),
       lower_qlinear_conv},
      {"QLinearMatMul", 10, kBytes | kFloats8, Signature(8, 1),
       [](Call& op) { return requantize(op, multiply_codes(op, kB, kZeroA, kZeroB), kRows, kColumns); }},
      microsoft({"DynamicQuantizeMatMul", 1, {DataType::kFloat32}, Signature(5, 1), lower_dynamic_quantize_matmul}),
      microsoft({"MatMulInteger16", 1, {DataType::kInt16, DataType::kUint16}, Signature(2, 1), lower_matmul_integer16}),
      microsoft({"MatMulIntegerToFloat", 1, kBytes, Signature(7, 1), lower_matmul_integer_to_float}),
      microsoft(
          {"QAttention", 1, kBytes,
           Signature(9, 2, "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"),
           lower_qattention, shares_buffer}),
      microsoft({"QGemm", 1, kBytes, Signature(9, 1, "alpha transA transB"), lower_qgemm}),
      microsoft({"QLinearConv", 1, kBytes,
                 Signature(9, 1, "auto_pad channels_last dilations group kernel_shape pads strides"),
                 lower_qlinear_conv}),
  };
}

}  // namespace pumice::ops
