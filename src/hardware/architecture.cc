#include "hardware/architecture.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.h"

namespace pumice {

std::span<const Architecture* const> architectures() {
  static const std::array all{&generic_architecture(), &hopper_architecture(), &geforce_architecture(),
                              &gcn_architecture(),     &rdna2_architecture(),  &rdna3_architecture(),
                              &rdna4_architecture(),   &xe_lp_architecture(),  &xe_hpg_architecture(),
                              &xe2_architecture(),     &apple_architecture(),  &software_architecture()};
  return all;
}

int register_budget(const DeviceProfile& profile, int subgroup_size) {
  const ComputeUnit& unit = profile.architecture->unit;
  const int least = profile.min_subgroup_size;
  if (!unit.lanes_share_registers || least == 0 || subgroup_size == 0) return unit.registers_before_spilling;
  return unit.registers_before_spilling * least / subgroup_size;
}

const Architecture& architecture_named(std::string_view name) {
  const auto all = architectures();
  const auto found = std::ranges::find(all, name, &Architecture::name);
  if (found == all.end()) {
    reject("no architecture is named '{}'; there are {}", name,
           fmt::join(all | std::views::transform(&Architecture::name), ", "));
  }
  return **found;
}

}  // namespace pumice
