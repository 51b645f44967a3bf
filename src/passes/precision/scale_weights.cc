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
#include "kernels/gemm/strategy.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"
#include "passes/quantized/dequantization.h"

namespace pumice::passes {

using namespace ir;
using Peaks = Constant::Peaks;

namespace {

// A column is scaled until its peak has this exponent, which leaves the most digits to its smallest weights.
constexpr int kHighestExponent = 14;
// A product that sums in fp16 needs room on both sides of its weights. Without that, it computes its tiles twice.
constexpr int kExponentForHalfSums = 1;
constexpr double kLeastPeakForHalfSums = 1.0 / 256;
// That exponent leaves too few digits to a row that is further below the weight's peak than this.
constexpr double kLeastRowForHalfSums = 1.0 / 8192;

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

enum class Across : bool { kRowsAndColumns, kRows };

// Estimates the peaks of the lines of `weight`, on the host. Nothing if it has no simple form.
std::optional<Peaks> estimate_peaks(const Graph& graph, const Expr& weight, const Dim& column,
                                    Across across = Across::kRowsAndColumns) {
  const auto of_operand = [&](size_t i) { return estimate_peaks(graph, weight.operands()[i], column, across); };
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
      const Peaks of_rows = tensor.contents->peaks(lines_across(tensor, columns));
      if (across == Across::kRows) return of_rows;
      return Peaks{std::min(of_rows.least, tensor.contents->peaks(columns).least), of_rows.most};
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

// The power of two that leaves the exponent of `peak` between `least_exponent` and the highest. Both it and its
// reciprocal are normal floats.
Expr scale_for(const Expr& peak, int least_exponent) {
  constexpr int kMantissaBits = 23;
  constexpr int kBias = 127;
  const Expr exponent = cast(bit_cast(peak, DataType::kUint32) >> kMantissaBits, DataType::kInt32);
  const Expr shift = maximum(minimum(exponent - least_exponent, kBias), exponent - kHighestExponent);
  return bit_cast(cast(maximum(shift, 1), DataType::kUint32) << kMantissaBits, DataType::kFloat32);
}

ScaledWeight scale_columns(Graph& graph, const Node& product, const Expr& weight, int least_exponent) {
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
                         .value = scale_for(maximum(Expr::result(0, DataType::kFloat32), 0), least_exponent)});
  const Expr scale = graph.load(scales, columns);
  // Negating the exponent is exact, which a shader's division need not be.
  const Expr inverse = bit_cast(0x7f000000 - bit_cast(scale, DataType::kUint32), DataType::kFloat32);
  // A quantised weight keeps its form, so that its codes can be packed.
  if (weight.op() == Op::kMul && match_dequantization(weight))
    return {weight.operands()[0] * (weight.operands()[1] * inverse), scale};
  return {weight * inverse, scale};
}

bool has_weight_to_round(const Graph& graph, const Node& node) {
  const auto* contract = node.as<Contract>();
  return contract && !node.narrowings.empty() && !contract->rhs_fits_half && has_fixed_weight(graph, node);
}

void set_weight(Node& node, const ScaledWeight& scaled) {
  Contract& contract = *node.as<Contract>();
  const Expr sum = contract.result();
  node.value = replace(node.value, sum, sum * scaled.scale);
  contract.rhs = scaled.weight;
}

// Where the sums are in fp16, the weight counts as fitting only if it leaves them room. Any other gets fp32 sums.
void scale_for_half_sums(Graph& graph, Node& node) {
  Contract& contract = *node.as<Contract>();
  const Dim column = GemmLoops::of(node).n;
  const bool must_scale = has_weight_to_round(graph, node) && needs_scaling(graph, node, contract.rhs);
  if (must_scale) {
    const auto rows = estimate_peaks(graph, contract.rhs, column, Across::kRows);
    if (!rows || rows->least < kLeastRowForHalfSums * rows->most)
      return set_weight(node, scale_columns(graph, node, contract.rhs, kHighestExponent));
  }
  const auto peaks = estimate_peaks(graph, contract.rhs, column);
  if (must_scale || (peaks && peaks->least < kLeastPeakForHalfSums))
    set_weight(node, scale_columns(graph, node, contract.rhs, kExponentForHalfSums));
  contract.rhs_fits_half = true;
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
  return scale_columns(graph, product, weight, kHighestExponent);
}

void measure_weights(const Graph& graph) {
  parallel_for(graph.nodes.size(), [&](size_t i) {
    if (has_weight_to_round(graph, graph.nodes[i])) peak_of_weight(graph, graph.nodes[i]);
  });
}

void scale_weights(Graph& graph, const DeviceProfile& profile) {
  const bool sums_in_halves = kernels::gemm::choose_strategy(profile, {.type = kernels::gemm::Operands::Type::kFloat16})
                                  ->traits()
                                  .sums_in_halves;
  for (Node& node : std::exchange(graph.nodes, {})) {
    auto* contract = node.as<Contract>();
    if (sums_in_halves && contract && contract->half_operands && has_fixed_weight(graph, node)) {
      scale_for_half_sums(graph, node);
    } else if (has_weight_to_round(graph, node)) {
      set_weight(node, scale_to_half(graph, node, contract->rhs));
      contract->rhs_fits_half = true;
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace pumice::passes
