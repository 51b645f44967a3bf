// What the kernels for Scan and Sort share. Each turns every row into another as long.
#pragma once

#include <cstdint>

#include "kernels/codegen/shader_writer.h"

namespace pumice::kernels {

class RowKernel : public Kernel {
 public:
  explicit RowKernel(const Target& target);

 protected:
  // The power of two that a row is padded to. A free length gets a coarse choice, since each is another shader.
  int64_t padded_length(ir::Evaluator& sizes) const;
  int64_t groups(ir::Evaluator& sizes, int64_t rows_in_group) const;
  // Defines THREADS, ROWS and LENGTH. Gives the hole `load`, which sets the array `input_name` to `input`, and the
  // hole `store`, which stores the node's value given its result in the array `result_name`.
  Holes write_ends(ShaderWriter& shader, const char* input_name, const ir::Expr& input, const char* result_name,
                   ir::DataType result_type) const;

  const Target& target() const { return target_; }
  int threads() const { return threads_; }

 private:
  Target target_;
  ir::Dim rows_;
  ir::Dim length_;
  int threads_;
};

}  // namespace pumice::kernels
