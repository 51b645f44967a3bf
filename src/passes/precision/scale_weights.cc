#include "passes/precision/scale_weights.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "base/parallel.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "ir/selection.h"
#include "ir/strides.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"
#include "passes/quantized/dequantization.h"

namespace pumice::passes {

using namespace ir;
using Peaks = Constant::Peaks;

namespace {

bool fits_half(const Peaks& peaks) { return peaks.least >= kLeastNormalHalf && peaks.most < kHalfOverflow; }

// How to cut a constant into lines that each lie within one column of the product.
Constant::Lines lines_of(const Tensor& tensor, const Index& index, const Dim& column) {
  const Shape& shape = tensor.shape;
  if (shape.size() >= 2 && column != 0 && (index.back() - column).constant())
    return {.length = shape[shape.size() - 2].offset(), .stride = shape.back().offset()};
  const double stride = typical_stride(tensor.offset_of(index), column);
  const bool divides = std::isfinite(stride) && element_count(shape).offset() % static_cast<int64_t>(stride) == 0;
  return {.length = divides ? static_cast<int64_t>(stride) : 1};
}

Constant::Lines lines_across(const Tensor& tensor, const Constant::Lines& columns) {
  if (columns.stride > 1) return {.length = columns.stride};
  if (columns.length == 1) return columns;
  return {.length = element_count(tensor.shape).offset() / columns.length, .stride = columns.length};
}

// Estimates the peaks of the rows and columns of `weight`, on the host. Nothing if it has no simple form.
std::optional<Peaks> estimate_peaks(const Graph& graph, const Expr& weight, const Dim& column) {
  const auto of_operand = [&](size_t i) { return estimate_peaks(graph, weight.operands()[i], column); };
  switch (weight.op()) {
    case Op::kConstant: {
      const double magnitude = std::abs(weight.constant()->real);
      return Peaks{magnitude == 0 ? std::numeric_limits<double>::infinity() : magnitude, magnitude};
    }
    case Op::kLoad: {
      const Tensor& tensor = graph.tensors[weight.id()];
      if (!tensor.contents || (tensor.type != DataType::kFloat32 && tensor.type != DataType::kFloat16)) break;
      // A tiny row counts too, since the operand that meets it may be as much larger.
      const Constant::Lines columns = lines_of(tensor, weight.dims(), column);
      const Peaks peaks = tensor.contents->peaks(columns);
      return Peaks{std::min(peaks.least, tensor.contents->peaks(lines_across(tensor, columns)).least), peaks.most};
    }
    case Op::kCast: {
      const auto codes = match_dequantization(weight);
      if (!codes) break;
      return Peaks{1, std::exp2(significant_bits(graph, codes->code))};
    }
    case Op::kMul: {
      const auto a = of_operand(0);
      const auto b = a ? of_operand(1) : std::nullopt;
      if (!b) break;
      return Peaks{a->least * b->least, a->most * b->most};
    }
    case Op::kBranch: {
      const auto a = of_operand(1);
      const auto b = a ? of_operand(2) : std::nullopt;
      if (!b) break;
      return Peaks{std::min(a->least, b->least), std::max(a->most, b->most)};
    }
    default: break;
  }
  return std::nullopt;
}

bool needs_scaling(const Graph& graph, const Node& product, const Expr& weight) {
  if (is_always_half(weight, product, graph)) return false;
  const auto peaks = estimate_peaks(graph, weight, GemmLoops::of(product).n);
  return !peaks || !fits_half(*peaks);
}

// The power of two that leaves `peak` between 2^14 and 2^15. Both it and its reciprocal are normal floats.
Expr scale_for(const Expr& peak) {
  constexpr int kMantissaBits = 23;
  const Expr exponent = cast(bit_cast(peak, DataType::kUint32) >> kMantissaBits, DataType::kInt32);
  return bit_cast(cast(maximum(exponent - 14, 1), DataType::kUint32) << kMantissaBits, DataType::kFloat32);
}

bool has_weight_to_round(const Graph& graph, const Node& node) {
  const auto* contract = node.as<Contract>();
  return contract && !node.narrowings.empty() && !contract->rhs_fits_half && has_fixed_weight(graph, node);
}

}  // namespace

bool rows_fit_half(const Tensor& table) {
  return fits_half(table.contents->peaks({.length = table.shape.back().offset()}));
}

std::optional<double> peak_of_weight(const Graph& graph, const Node& product) {
  const auto peaks = estimate_peaks(graph, product.as<Contract>()->rhs, GemmLoops::of(product).n);
  return peaks && peaks->least >= kLeastNormalHalf ? std::optional(peaks->most) : std::nullopt;
}

ScaledWeight scale_to_half(Graph& graph, const Node& product, const Expr& weight) {
  if (!needs_scaling(graph, product, weight)) return {weight, cast(1, DataType::kFloat32)};

  const GemmLoops loops = GemmLoops::of(product);
  const Index columns{loops.batch, loops.n};
  const Expr magnitude = ir::apply(Op::kAbs, {weight});
  const Expr finite = where(less(magnitude, highest(DataType::kFloat32)), magnitude, 0);
  const TensorId scales = graph.add_tensor(DataType::kFloat32, extents_of(columns), Role::kFolded);
  graph.nodes.push_back({.origins = product.origins,
                         .kept = columns,
                         .reduced = product.reduced,
                         .primitive = Reduce{{{Op::kMax, finite}}},
                         .output = scales,
                         .position = columns,
                         .value = scale_for(maximum(Expr::result(0, DataType::kFloat32), 0))});
  const Expr scale = graph.load(scales, columns);
  // Negating the exponent is exact, which a shader's division need not be.
  const Expr inverse = bit_cast(0x7f000000 - bit_cast(scale, DataType::kUint32), DataType::kFloat32);
  // A quantised weight keeps its form, so that its codes can be packed.
  if (weight.op() == Op::kMul && match_dequantization(weight))
    return {weight.operands()[0] * (weight.operands()[1] * inverse), scale};
  return {weight * inverse, scale};
}

void measure_weights(const Graph& graph) {
  parallel_for(graph.nodes.size(), [&](size_t i) {
    if (has_weight_to_round(graph, graph.nodes[i])) peak_of_weight(graph, graph.nodes[i]);
  });
}

void scale_weights(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (has_weight_to_round(graph, node)) {
      Contract& contract = *node.as<Contract>();
      const auto [weight, scale] = scale_to_half(graph, node, contract.rhs);
      const Expr sum = contract.result();
      node.value = replace(node.value, sum, sum * scale);
      contract.rhs = weight;
      contract.rhs_fits_half = true;
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace pumice::passes
