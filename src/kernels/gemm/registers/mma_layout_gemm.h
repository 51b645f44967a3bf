// What the strategies share that know the MMA layout. mma_subtile.glsl explains the method.
#pragma once

#include "kernels/gemm/registers/register_gemm.h"

namespace pumice::kernels::gemm {

class MmaLayoutGemm : public RegisterGemm {
 public:
  // A fragment is kRows by kPanel, and as deep as the chunks of a quad's four lanes.
  static constexpr int kRows = 16;
  static constexpr int kPanel = 32;

  // It fills in the traits that follow from the layout.
  MmaLayoutGemm(Traits traits, const DeviceProfile& profile, const Operands& operands);

  int shared_bytes(const GemmVariant& variant) const override;

 protected:
  SharedLayout shared_layout(const GemmTile& tile) const override;
  // Defines the parameters of mma_subtile.glsl.
  void prepare_subtile(ShaderWriter& shader, const GemmTile& tile, const Axes& axes) const;

 private:
  int exchanged_vectors(const GemmTile& tile) const;

  int emulation_bytes_per_thread_;  // Of shared memory.
};

}  // namespace pumice::kernels::gemm
