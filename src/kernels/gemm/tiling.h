// Chooses a GEMM's tile, and whether to split K, from its architecture's table.
#pragma once

#include <optional>
#include <vector>

#include "kernels/gemm/strategy.h"

namespace pumice::kernels::gemm {

// Whether the sizes may differ from run to run. Then the choice is among a few, since each is another shader.
enum class Sizes : bool { kFixed, kFree };

struct Tiling {
  const DeviceProfile& profile;
  const Strategy& strategy;
  Problem problem;
  bool may_split_k = true;

  // Those that fit the device and make sense for the problem. Never empty.
  std::vector<GemmVariant> candidates(Sizes sizes) const;
  double estimate_time(const GemmVariant& variant) const;
  GemmVariant best(Sizes sizes) const;
  // The best that needs clearly fewer registers than `variant`.
  std::optional<GemmVariant> smaller(const GemmVariant& variant, Sizes sizes) const;
  // The candidates for fixed sizes and for free ones, each once, with the least estimated time first. Where the
  // size of a subgroup is a choice, the first few come with each size.
  std::vector<GemmVariant> ranked() const;

 private:
  std::vector<GemmVariant> variants_from(const Architecture& table, Sizes sizes) const;
};

}  // namespace pumice::kernels::gemm
