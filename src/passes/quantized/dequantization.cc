#include "passes/quantized/dequantization.h"

#include <algorithm>
#include <utility>

#include "passes/analysis.h"

namespace pumice::passes {

using namespace ir;

namespace {

bool is_cast_from(const Expr& value, DataType type) {
  return value.op() == Op::kCast && value.operands()[0].type() == type;
}

bool is_within(const Expr& value, DataType type) {
  const auto literal = value.constant();
  return literal ? literal->integer >= lowest(type).integer && literal->integer <= highest(type).integer
                 : is_cast_from(value, type);
}

std::optional<Dequantization> match_difference(const Expr& value) {
  if (value.type() != DataType::kInt32) return std::nullopt;
  const bool subtracts = value.op() == Op::kSub;
  const Expr& wide = subtracts ? value.operands()[0] : value;
  if (!is_cast_from(wide, DataType::kInt8) && !is_cast_from(wide, DataType::kUint8)) return std::nullopt;
  const Dequantization match{wide.operands()[0], subtracts ? value.operands()[1] : cast(0, DataType::kInt32)};
  return is_within(match.zero_point, match.code.type()) ? std::optional(match) : std::nullopt;
}

}  // namespace

std::optional<Dequantization> match_dequantization(const Expr& value) {
  if (value.type() != DataType::kFloat32) return match_difference(value);
  const bool scales = value.op() == Op::kMul;
  const Expr& real = scales ? value.operands()[0] : value;
  auto match = real.op() == Op::kCast ? match_difference(real.operands()[0]) : std::nullopt;
  if (match) match->scale = scales ? value.operands()[1] : cast(1, DataType::kFloat32);
  return match;
}

Expr choose_weight(const Expr& condition, const Expr& a, const Expr& b) {
  const auto first = match_dequantization(a);
  const auto second = match_dequantization(b);
  if (!first || !second || !first->scale || !second->scale || first->code.type() != second->code.type())
    return branch(condition, a, b);
  const auto chosen = [&](const Expr& x, const Expr& y) {
    const DataType narrow = first->code.type();
    const auto narrowed = [&](const Expr& value) {
      return is_cast_from(value, narrow) ? value.operands()[0] : cast(value, narrow);
    };
    return cast(branch(condition, narrowed(x), narrowed(y)), DataType::kInt32);
  };
  const Expr centred = chosen(first->code, second->code) - chosen(first->zero_point, second->zero_point);
  return cast(centred, DataType::kFloat32) * branch(condition, *first->scale, *second->scale);
}

int significant_bits(const Graph& graph, const Expr& code) {
  if (code.op() == Op::kBranch)
    return std::max(significant_bits(graph, code.operands()[1]), significant_bits(graph, code.operands()[2]));
  if (code.op() == Op::kLoad) return bit_size(graph.tensors[code.id()].type);
  for (const int bits : {2, 4}) {
    if (code.op() == Op::kBitAnd && is_unsigned(code.type()) && code.operands()[1].is_constant((1 << bits) - 1))
      return bits;
  }
  return 8;
}

bool is_quantized_weight(const Graph& graph, const Expr& value) {
  if (!is_float(value.type()) || !is_weight(graph, value)) return false;
  const auto bulk = [&](const Expr& load) {
    const Tensor& tensor = graph.tensors[load.id()];
    return std::pair(element_count(tensor.shape).offset(), bit_size(tensor.type));
  };
  const DataType stored = graph.tensors[std::ranges::max(loads_in({value}), {}, bulk).id()].type;
  return bit_size(stored) <= (is_float(stored) ? 8 : 16);
}

}  // namespace pumice::passes
