// What the strategies share whose packed weight goes straight from global memory to the registers of the matrix units.
// They have one main loop, register_mainloop.glsl, and one epilogue.
#pragma once

#include <string_view>

#include "kernels/gemm/grid.h"

namespace pumice::kernels::gemm {

class RegisterGemm : public Strategy {
 public:
  static constexpr int kVectorColumns = 4;  // A thread stores its sums in vectors of so many neighbouring columns.

  // How the threads of a subtile share those vectors. Enough of them lie side by side to span a fragment, and
  // `row_lanes` such sets lie one below the other. Each thread has `row_run` neighbouring rows, and then the pattern
  // repeats.
  struct ResultLayout {
    int row_lanes = 0;
    int row_run = 0;
  };

  RegisterGemm(Traits traits, ResultLayout layout, const DeviceProfile& profile, const Operands& operands);

  int shared_bytes(const GemmVariant& variant) const override;
  int scratch_bytes(const GemmTile& tile) const override;
  TileWork work(const GemmTile& tile, double k) const override;
  Shader write(const Target& target, const GemmVariant& variant, IndexWidth width) const override;

 protected:
  // One array holds lhs during the main loop, and sums after it.
  struct SharedLayout {
    int buffer_chunks = 0;  // In each half of the double buffer of lhs. 0 unless the tile shares lhs.
    int sum_chunks = 0;
  };
  virtual SharedLayout shared_layout(const GemmTile& tile) const = 0;
  // How long the code of one fragment's K step is, as a multiple of that in fp16.
  virtual int code_length() const = 0;
  // How many K iterations to put in the body of the main loop, where they divide K. 0 to peel off the last instead.
  virtual int unroll_factor(const GemmTile& tile) const;
  // Sets up what only the strategy's own skeleton needs, and returns that skeleton's path.
  virtual std::string_view prepare(ShaderWriter& shader, const GemmTile& tile, const Axes& axes,
                                   Holes& holes) const = 0;

  const Architecture::Gemm& limits() const { return limits_; }
  int vectors(const GemmTile& tile) const;  // Of one thread, before sliced-K deals them out.

 private:
  std::array<int, 3> vector_grid(const GemmTile& tile) const;
  int own_vectors(const GemmTile& tile) const;
  int shared_chunks(const GemmTile& tile) const;
  int row_parts(const GemmTile& tile) const;
  void define_main_loop(ShaderWriter& shader, const GemmVariant& variant, const Axes& axes) const;
  Holes write_own_vectors(ShaderWriter& shader, const GemmTile& tile, const Axes& axes) const;

  ResultLayout layout_;
  const Architecture::Gemm& limits_;
  Operands operands_;
};

}  // namespace pumice::kernels::gemm
