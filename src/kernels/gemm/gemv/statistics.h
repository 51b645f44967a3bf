// The C++ side of statistics.glsl, which both GEMV kernels include.
#pragma once

#include <vector>

#include "ir/loops.h"
#include "kernels/codegen/operand.h"

namespace pumice::kernels::gemm {

class Statistics {
 public:
  explicit Statistics(const ir::Node& gemv);

  // For a workgroup that takes `rows` rows.
  int least_threads(int rows) const;
  int shared_bytes(int rows) const;

  // Defines its parameters, and fills its holes.
  Holes write(ShaderWriter& shader, int rows, int threads) const;
  // Code that sets the array `values` to a run of lhs or, for halves, packs that into the uvec4 `values`. The
  // skeleton's indices are `row`, which is below `rows`, and `run`, which is below `runs`.
  enum class As : bool { kFloats, kHalves };
  std::string write_lhs(ShaderWriter& shader, As as, int rows, int run, int64_t runs) const;

 private:
  Point point_of_run(CodeWriter& code, int rows, int64_t runs) const;
  void assume_statistics(CodeWriter& code) const;

  const ir::Contract& contract_;
  ir::GemmLoops loops_;
  std::vector<ir::Expr> factors_;
};

}  // namespace pumice::kernels::gemm
