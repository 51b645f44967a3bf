// The C++ side of hidden_layer.glsl, which both GEMV kernels include.
#pragma once

#include "ir/loops.h"
#include "kernels/codegen/operand.h"

namespace pumice::kernels::gemm {

class HiddenLayer {
 public:
  // Its rows times its units. Each has a thread of its own, and every device allows so many in a workgroup.
  static constexpr int kMostValues = 128;

  explicit HiddenLayer(const Target& gemv);

  // These are 1 and 0 if the GEMV has no hidden layer.
  int least_threads() const;
  int shared_bytes() const;

  // Defines its parameters, and fills its holes.
  Holes write(ShaderWriter& shader, int threads) const;

  // Tells code that reads the run `run` of the row `row` of lhs where the hidden units are.
  static void assume(CodeWriter& code);

 private:
  int most_threads() const;

  Target target_;
  const std::optional<ir::Contract::HiddenLayer>& layer_;
  ir::GemmLoops loops_;
  int64_t rows_ = 0;
  int64_t units_ = 0;
  int64_t runs_ = 0;  // Of a row of the layer's input.
};

}  // namespace pumice::kernels::gemm
