// What the strategies share whose packed weight goes straight from global memory to the registers of the matrix units.
// They have one main loop, register_mainloop.glsl, and one epilogue.
#pragma once

#include <string_view>

#include "kernels/gemm/grid.h"
#include "kernels/gemm/registers/partition.h"

namespace pumice::kernels::gemm {

class RegisterGemm : public Strategy {
 public:
  // It fills in the traits that follow from the partition.
  RegisterGemm(Traits traits, const Partition& partition, const DeviceProfile& profile, const Operands& operands);

  int shared_bytes(const GemmVariant& variant) const override;
  int scratch_bytes(const GemmTile& tile) const override;
  TileWork work(const GemmTile& tile, double k) const override;
  Shader write(const Target& target, const GemmVariant& variant, IndexWidth width) const override;

 protected:
  // How long the code of one fragment's K step is, as a multiple of that in fp16.
  virtual int code_length() const = 0;
  // How many K iterations to put in the body of the main loop, where they divide K. 0 to peel off the last instead.
  virtual int unroll_factor(const GemmTile& tile) const;
  // The least size of the array in shared memory that holds lhs, and then sums.
  virtual int least_shared_chunks(const GemmTile& tile) const { return 2 * buffer_chunks(tile); }
  // Sets up what only the strategy's own skeleton needs, and returns that skeleton's path.
  virtual std::string_view prepare(ShaderWriter& shader, const GemmTile& tile, const Axes& axes,
                                   Holes& holes) const = 0;

  const Partition& partition() const { return partition_; }
  int buffer_chunks(const GemmTile& tile) const;  // In each half of the double buffer of lhs. 0 unless it is shared.

 private:
  std::array<int, 4> vector_grid(const GemmTile& tile) const;
  int vectors(const GemmTile& tile) const;
  int own_vectors(const GemmTile& tile) const;
  int exchanged_vectors(const GemmTile& tile) const;
  int lhs_pitch(const GemmTile& tile) const;
  int shared_chunks(const GemmTile& tile) const;
  int row_parts(const GemmTile& tile) const;
  bool is_unrolled(const GemmVariant& variant, const Axes& axes) const;
  void define_main_loop(ShaderWriter& shader, const GemmVariant& variant, const Axes& axes) const;
  Holes write_own_vectors(ShaderWriter& shader, const GemmVariant& variant, const Axes& axes) const;

  Partition partition_;
  const DeviceProfile& profile_;
  const Architecture::Gemm& limits_;
  Operands operands_;
};

}  // namespace pumice::kernels::gemm
