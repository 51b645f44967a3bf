// What the strategies share whose operands pass through shared memory. They take any operand, packed or not.
#pragma once

#include <string_view>

#include "kernels/codegen/shader_writer.h"
#include "kernels/gemm/strategy.h"

namespace pumice::kernels::gemm {

class SharedMemoryGemm : public Strategy {
 public:
  using Strategy::Strategy;

  int shared_bytes(const GemmVariant& variant) const override;
  int scratch_bytes(const GemmTile& tile) const override;
  TileWork work(const GemmTile& tile, double k) const override;
  Shader write(const Target& target, const GemmVariant& variant, IndexWidth width) const override;

 protected:
  // For each operand, whether a chunk holds neighbours along K, rather than along M or N.
  struct AlongK {
    bool lhs = false;
    bool rhs = false;
  };

  // Given how the operands lie in global memory, which is how they are fetched fastest.
  virtual AlongK orientation(AlongK in_memory) const = 0;
  // Sets up what only the strategy's own skeleton needs, and returns that skeleton's path.
  virtual std::string_view prepare(ShaderWriter& shader, const GemmTile& tile) const = 0;

 private:
  struct SharedLayout;
};

}  // namespace pumice::kernels::gemm
