#include "kernels/operand.h"

namespace pumice::kernels {

using namespace ir;

TileLoops::TileLoops(CodeWriter& code, int lanes, const std::vector<Axis>& axes, size_t vectorised) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    const Dim extent = extents_of({axis.variable})[0];
    const Dim reach = ceil_div(extent, axis.tile) * axis.tile;
    const Dim index =
        i == vectorised ? code.vector_argument(axis.name, floor_div(reach, lanes)) : code.argument(axis.name, reach);
    bind.bind({axis.variable}, {index});
    // An axis of size 1 has no variable to step through the padding with.
    in_bounds =
        in_bounds & below(index, axis.variable == 0 ? extent : ceil_div(extent, axis.readable_to) * axis.readable_to);
  }
}

std::string write_fetch(ShaderWriter& shader, const Expr& operand, int lanes, const std::vector<Axis>& axes,
                        size_t vectorised) {
  CodeWriter code(shader, lanes);
  TileLoops loops(code, lanes, axes, vectorised);
  code.assign_packed("chunk", branch(loops.in_bounds, loops.bind(operand), 0));
  return code.finish();
}

std::string write_finish(ShaderWriter& shader, const Node& node, int result, int lanes, const std::vector<Axis>& axes) {
  CodeWriter code(shader, lanes);
  TileLoops loops(code, lanes, axes, axes.size() - 1);
  code.assume(Expr::result(result, DataType::kFloat32), "sum", lanes);
  code.store(node.output, loops.bind(node.position), loops.bind(node.value), loops.in_bounds);
  return code.finish();
}

}  // namespace pumice::kernels
