#include "kernels/attention/limits.h"

#include <algorithm>

#include "kernels/attention/tiling.h"

namespace pumice::kernels::attention {

bool suits_matrix_units(const DeviceProfile& profile) {
  if (!profile.matrix) return false;
  // coopmat.glsl gives each row of a fragment the same number of lanes, and each of those whole vectors of its scores.
  const int row_lanes = profile.subgroup_size / profile.matrix->m;
  if (row_lanes < 1 || 4 * row_lanes > profile.matrix->n || profile.matrix->n != profile.matrix->k) return false;
  const int64_t head = largest_head(profile, /*on_matrix_units=*/true);
  const Tiling tiling(profile, {.key_size = head, .value_size = head, .half_operands = true});
  return tiling.fits(tiling.smallest_on_matrix_units());
}

// The kernels hold a whole head in registers. Without matrix units, several lanes of a subgroup share it.
int64_t largest_head(const DeviceProfile& profile, bool on_matrix_units) {
  const Architecture::Attention& table = profile.architecture->attention;
  return on_matrix_units
             ? table.max_head_size
             : std::min(table.max_head_size,
                        table.max_head_size_per_lane * std::max(profile.subgroup_size, profile.max_subgroup_size));
}

}  // namespace pumice::kernels::attention
