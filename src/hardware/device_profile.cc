#include "hardware/device_profile.h"

namespace pumice {

std::vector<int> DeviceProfile::subgroup_sizes() const {
  if (subgroup_size == 0) return {};
  if (min_subgroup_size == 0) return {subgroup_size};
  std::vector<int> sizes;
  for (int size = min_subgroup_size; size <= max_subgroup_size; size *= 2) sizes.push_back(size);
  return sizes;
}

}  // namespace pumice
