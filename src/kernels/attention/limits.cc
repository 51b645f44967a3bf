#include "kernels/attention/limits.h"

#include <algorithm>

#include "kernels/attention/tiling.h"

namespace pumice::kernels::attention {

namespace {

// Past this, the two products are efficient by themselves, and a block of keys outgrows shared memory.
constexpr int64_t kLargestHead = 512;

}  // namespace

bool suits_matrix_units(const DeviceProfile& profile) {
  const Fragment fragment(profile);
  if (!fragment.order) return false;
  const int64_t head = profile.architecture->attention.max_whole_head;
  const Tiling tiling(profile, fragment, {.key_size = head, .value_size = head, .half_operands = true});
  return tiling.fits(tiling.smallest_on_matrix_units());
}

// Whatever else a variant needs, one without matrix units is there to fall back on.
bool takes_heads(const DeviceProfile& profile, int64_t key_size, int64_t value_size) {
  if (profile.subgroup_size == 0 || std::max(key_size, value_size) > kLargestHead) return false;
  const Fragment fragment(profile);
  return !Tiling(profile, fragment, {.key_size = key_size, .value_size = value_size}).simt_candidates().empty();
}

}  // namespace pumice::kernels::attention
