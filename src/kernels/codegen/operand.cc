#include "kernels/codegen/operand.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "kernels/codegen/glsl_types.h"

namespace pumice::kernels {

using namespace ir;

namespace {

bool checks_a_result(const Expr& value) {
  return std::ranges::any_of(parts_of({value}), [](const Expr& part) {
    return part.op() == Op::kCheck && std::ranges::count(parts_of({part}), Op::kResult, &Expr::op) != 0;
  });
}

}  // namespace

Point::Point(const CodeWriter& code, std::span<const Axis> axes, const Index& index) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    const Dim extent = axis.extent();
    // An axis of size 1 has no variable to step through the padding with.
    const Dim readable = axis.variable == 0 ? extent : ceil_div(extent, axis.readable_to) * axis.readable_to;
    Dim safe = index[i];
    if (axis.is_summed) {
      in_sum_ = in_sum_ & below(index[i], readable);
    } else if (const auto vectors = exact_div(readable, code.components());
               vectors && index[i].depends_on(code.component())) {
      safe = min(floor_div(index[i], code.components()), *vectors - 1) * code.components() + code.component();
    } else {
      safe = min(index[i], readable - 1);
    }
    clamped_.bind({axis.variable}, {safe});
    exact_.bind({axis.variable}, {index[i]});
    in_bounds_ = in_bounds_ & below(index[i], extent);
  }
}

Invariants::Invariants(const Expr& masked, const Axis& batch) : batch_(batch) {
  for (const Expr& bound : certain_parts({masked}, [](const Expr& part) { return part.op() == Op::kBelow; })) {
    const std::vector<Expr> parts = parts_of({bound});
    if (std::ranges::count(parts, Op::kBranch, &Expr::op) != 0) continue;
    for (const Expr& part : parts) {
      const bool varies = (part.dependence().variables & ~batch.variable.dependence().variables) != 0;
      const bool is_read = part.op() == Op::kLoad || part.op() == Op::kCheck;
      if (is_read && !varies && std::ranges::count(values_, part) == 0) values_.push_back(part);
    }
  }
}

Holes Invariants::write(ShaderWriter& shader) const {
  CodeWriter code(shader, 1);
  Rewriter to_entry({batch_.variable}, {batch_.block_start(code)});
  std::string declarations;
  for (size_t i = 0; i < values_.size(); ++i) {
    declarations += fmt::format("{} invariant{}[1];", register_type(values_[i].type()), i);
    code.assign(fmt::format("invariant{}", i), to_entry(values_[i]));
  }
  return {{"invariants", declarations}, {"load_invariants", code.finish()}};
}

void Invariants::assume(CodeWriter& code, const Dim& entry) const {
  for (size_t i = 0; i < values_.size(); ++i)
    code.assume(Rewriter({batch_.variable}, {entry})(values_[i]), fmt::format("invariant{}", i), 1);
}

std::string write_fetch(ShaderWriter& shader, const Expr& operand, int components, int threads, const Axis& batch,
                        const Axis& lines, const Axis& along, int run, const Invariants& invariants) {
  CodeWriter code(shader, components);
  const Index start{batch.block_start(code), lines.block_start(code), along.block_start(code)};
  invariants.assume(code, start[0]);
  const Dim thread = code.argument("thread", threads);
  const int width = along.block / components;
  const RangeCheck check = components == 8 ? shader.check_operand(operand) : std::nullopt;
  for (int i = 0; i * threads < lines.block * width; ++i) {
    const Dim chunk = (thread + i / run * threads) * run + i % run;
    Point point(
        code, std::array{batch, lines, along},
        {start[0], start[1] + floor_div(chunk, width), start[2] + mod(chunk, width) * components + code.component()});
    code.assign_packed(fmt::format("chunks[{}]", i), point(operand), check);
  }
  return code.finish();
}

void write_store(CodeWriter& code, const Node& node, const Expr& value, Point& point, const Expr& condition) {
  // Shuffles come first, since a branch may take the components one at a time.
  for (const Expr& part : parts_of({value})) {
    if (part.op() == Op::kShuffle) code.evaluate(part);
  }
  // Past the edges a result is arbitrary, and as an index it would raise a false error.
  if (!checks_a_result(value)) code.evaluate(value);
  const auto* contract = node.as<Contract>();
  const Expr stores = contract ? point(contract->condition) : truth(true);
  code.store(node.output, point.position_of(node), value, point.in_bounds() & condition & stores);
}

Index element_arguments(CodeWriter& code, std::span<const Axis> axes) {
  Index index;
  for (const Axis& axis : axes) {
    const Dim reach = axis.blocks() * axis.block;
    index.push_back(&axis == &axes.back() ? code.vector_argument(axis.name, floor_div(reach, code.components()))
                                          : code.argument(axis.name, reach));
  }
  return index;
}

std::string write_epilogue(ShaderWriter& shader, const Expr& result, int components, std::span<const Axis> axes) {
  CodeWriter code(shader, components);
  Point point(code, axes, element_arguments(code, axes));
  const Node& node = shader.node();
  code.assume(result, "sum", components);
  write_store(code, node, point(node.value), point);
  return code.finish();
}

}  // namespace pumice::kernels
