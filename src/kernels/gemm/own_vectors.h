// Writes a GEMM's epilogue for all the vectors of sums that one thread stores, so that its loads are in flight
// together.
#pragma once

#include <string>
#include <vector>

#include "kernels/codegen/operand.h"

namespace pumice::kernels::gemm {

class OwnVectors {
 public:
  // Both outlive it.
  OwnVectors(CodeWriter& code, const ir::Node& node) : code_(code), node_(node) {}

  // `value` is the node's, with results that no other vector has. It is stored at `point` if `is_own` holds.
  void add(Point point, const ir::Expr& value, const ir::Expr& is_own);

  // Code that makes up to `most` of the loads that need no sum, such as those of biases and residuals.
  std::string write_loads(int most);
  // The code that follows it.
  std::string write_stores();

 private:
  CodeWriter& code_;
  const ir::Node& node_;
  std::vector<Point> points_;
  std::vector<ir::Expr> values_;
  std::vector<ir::Expr> is_own_;
};

}  // namespace pumice::kernels::gemm
