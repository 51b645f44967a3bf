#include "hardware/restrictions.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <sstream>
#include <vector>

#include "base/error.h"
#include "hardware/architecture.h"
#include "hardware/mma_layout.h"

namespace pumice {
namespace {

struct Restriction {
  std::string_view name;
  void (*apply)(DeviceProfile&);
};

void apply_minimum_limits(DeviceProfile& profile) {
  const DeviceProfile least;
  profile.max_threads = least.max_threads;
  profile.shared_bytes = least.shared_bytes;
  profile.push_constant_bytes = least.push_constant_bytes;
  profile.max_groups = least.max_groups;
  profile.max_buffer_bytes = least.max_buffer_bytes;
}

void set_layout(DeviceProfile& profile, std::optional<MmaLayout> layout) {
  profile.mma_layout = std::move(layout);
  profile.awaits_probe = profile.emulates_mma = false;
}

void emulate_mma(DeviceProfile& profile, std::string_view name) {
  set_layout(profile, mma_layout_named(name));
  profile.architecture = &architecture_named(name);
  profile.emulates_mma = profile.fast_bfloat16 = true;
}

// For a driver that compiles shaders and runs none, so that the probe finds nothing.
void assume_layout(DeviceProfile& profile, std::string_view name) {
  const MmaLayout layout = mma_layout_named(name);
  if (profile.matrix != shape_of(layout) || profile.subgroup_size != lanes_of(layout))
    reject("the layout '{}' is not one for this device's matrix units", name);
  set_layout(profile, layout);
}

// These are written as NAME=VALUE.
struct Setting {
  std::string_view prefix;
  void (*apply)(DeviceProfile&, std::string_view value);
};

constexpr auto kSettings = std::to_array<Setting>({
    {"architecture=", [](DeviceProfile& p, std::string_view name) { p.architecture = &architecture_named(name); }},
    {"emulated_mma=", emulate_mma},
    {"mma_layout=", assume_layout},
});

constexpr auto kRestrictions = std::to_array<Restriction>({
    {"no_matrix", [](DeviceProfile& p) { p.matrix.reset(); }},
    {"no_mma_layout", [](DeviceProfile& p) { set_layout(p, std::nullopt); }},
    {"emulated_mma", [](DeviceProfile& p) { emulate_mma(p, "hopper"); }},
    {"no_bfloat16", [](DeviceProfile& p) { p.fast_bfloat16 = false; }},
    {"no_subgroups", [](DeviceProfile& p) { p.subgroup_size = 0; }},
    {"no_float16", [](DeviceProfile& p) { p.float16 = false; }},
    {"no_float16_arithmetic", [](DeviceProfile& p) { p.float16_arithmetic = false; }},
    {"no_float16_dot_product", [](DeviceProfile& p) { p.float16_dot_product = false; }},
    {"metal_barriers", [](DeviceProfile& p) { p.drops_barrier_scope = true; }},
    {"no_float64", [](DeviceProfile& p) { p.float64 = false; }},
    {"no_storage8", [](DeviceProfile& p) { p.storage8 = false; }},
    {"no_storage16", [](DeviceProfile& p) { p.storage16 = false; }},
    {"no_int8_dot_product", [](DeviceProfile& p) { p.int8_dot_product = false; }},
    {"no_float_controls", [](DeviceProfile& p) { p.preserves_nan = p.rounds_half_to_even = false; }},
    {"minimum_limits", apply_minimum_limits},
    {"unified_memory", [](DeviceProfile& p) { p.unified_memory = true; }},
    {"no_transfer_queue", [](DeviceProfile& p) { p.transfer_queue = false; }},
    {"few_units", [](DeviceProfile& p) { p.compute_units = 2; }},
    {"many_units", [](DeviceProfile& p) { p.compute_units = 128; }},
    {"short_submissions", [](DeviceProfile& p) { p.max_submission_work = 1 << 16; }},
});

}  // namespace

DeviceProfile restricted(DeviceProfile profile, std::string_view restrictions) {
  std::istringstream list{std::string(restrictions)};
  for (std::string name; std::getline(list, name, ',');) {
    const auto setting = std::ranges::find_if(kSettings, [&](const Setting& s) { return name.starts_with(s.prefix); });
    if (setting != kSettings.end()) {
      setting->apply(profile, name.substr(setting->prefix.size()));
      continue;
    }
    const auto restriction = std::ranges::find(kRestrictions, name, &Restriction::name);
    if (restriction == kRestrictions.end()) {
      std::vector<std::string_view> valid;
      std::ranges::transform(kRestrictions, std::back_inserter(valid), &Restriction::name);
      reject("no restriction of a device is named '{}'; there are {}", name, fmt::join(valid, ", "));
    }
    restriction->apply(profile);
  }

  // What builds on a capability goes with it.
  profile.float16 = profile.float16 && profile.storage16;
  profile.rounds_half_to_even = profile.rounds_half_to_even && profile.float16;
  profile.float16_arithmetic = profile.float16_arithmetic && profile.float16;
  profile.float16_dot_product = profile.float16_dot_product && profile.float16_arithmetic;
  profile.transfer_queue = profile.transfer_queue && !profile.unified_memory;
  if (profile.subgroup_size == 0) profile.min_subgroup_size = profile.max_subgroup_size = 0;
  if (!profile.float16_arithmetic || profile.subgroup_size == 0) profile.matrix.reset();
  if (!profile.matrix) {
    profile.int8_matrix.reset();
    profile.fast_bfloat16 = false;
    set_layout(profile, std::nullopt);
  }
  return profile;
}

}  // namespace pumice
