#include "kernels/gemm/groups.h"

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "kernels/codegen/code_writer.h"

namespace pumice::kernels::gemm {

using namespace ir;

Holes write_groups(ShaderWriter& shader) {
  const auto& groups = shader.node().as<Contract>()->groups;
  shader.define({{"IS_GROUPED", groups.has_value()}, {"BATCH", GemmLoops::typical_extents(shader.node()).batch}});
  if (!groups) return {{"listed_entry", ""}, {"rows_of_entry", ""}};

  const Dim batch = GemmLoops::of(shader.node()).batch;
  const auto write = [&](const Expr& value) {
    CodeWriter code(shader, 1);
    code.assign("value", Rewriter({batch}, {code.argument("batch", extent_of(batch))})(value));
    return code.finish();
  };
  return {{"listed_entry", write(groups->entry)}, {"rows_of_entry", write(groups->rows)}};
}

}  // namespace pumice::kernels::gemm
