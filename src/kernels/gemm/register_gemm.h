// What the strategies share whose packed weight goes straight to the registers of matrix units with the MMA layout.
// register_tiles.glsl explains the method.
#pragma once

#include <string_view>

#include "kernels/gemm/grid.h"

namespace pumice::kernels::gemm {

class RegisterGemm : public Strategy {
 public:
  // A fragment is kRows by kPanel, and as deep as the chunks of a quad's four lanes.
  static constexpr int kRows = 16;
  static constexpr int kPanel = 32;

  // It fills in the traits that follow from the layout.
  RegisterGemm(Traits traits, const DeviceProfile& profile, const Operands& operands);

  int shared_bytes(const GemmVariant& variant) const override;
  int scratch_bytes(const GemmTile& tile) const override;
  TileWork work(const GemmTile& tile, double k) const override;
  Shader write(const Target& target, const GemmVariant& variant, IndexWidth width) const override;

 protected:
  struct SharedLayout {
    int buffer_chunks = 0;      // In each half of the double buffer of lhs. 0 unless the tile shares lhs.
    int exchanged_vectors = 0;  // Of sums, that each thread hands to the other slices of sliced-K at a time.
    int chunks = 0;             // Of the array that serves both, one after the other.
    int row_parts = 0;          // The partial sums of each row of lhs, if the GEMM sums its rows.
  };
  SharedLayout shared_layout(const GemmTile& tile) const;
  const Operands& operands() const { return operands_; }

  // How long the code of one fragment's K step is, as a multiple of that in fp16.
  virtual int code_length() const = 0;
  // How many K iterations to put in the body of the main loop, where they divide K. 0 to peel off the last instead.
  virtual int unroll_factor(const GemmTile& tile) const = 0;
  // Sets up what only the strategy's own skeleton needs, and returns that skeleton's path.
  virtual std::string_view prepare(ShaderWriter& shader, const GemmTile& tile, const Axes& axes,
                                   Holes& holes) const = 0;

 private:
  void define_main_loop(ShaderWriter& shader, const GemmVariant& variant, const Axes& axes) const;
  Holes write_own_vectors(ShaderWriter& shader, const GemmTile& tile, const Axes& axes) const;

  const Architecture::Gemm& limits_;
  Operands operands_;
  int mma_shared_bytes_per_thread_;
};

}  // namespace pumice::kernels::gemm
