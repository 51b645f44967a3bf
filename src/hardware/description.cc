#include "hardware/description.h"

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "hardware/architecture.h"
#include "hardware/mma_layout.h"
#include "hardware/restrictions.h"

namespace pumice {
namespace {

using Json = nlohmann::ordered_json;
using OptionalShape = std::optional<MatrixShape>;
using OptionalLayout = std::optional<MmaLayout>;

void for_each_field(auto& profile, const auto& visit) {
  visit("name", profile.name);
  visit("architecture", profile.architecture);
  visit("float16", profile.float16);
  visit("float16_arithmetic", profile.float16_arithmetic);
  visit("float64", profile.float64);
  visit("storage8", profile.storage8);
  visit("storage16", profile.storage16);
  visit("int8_dot_product", profile.int8_dot_product);
  visit("float16_dot_product", profile.float16_dot_product);
  visit("preserves_nan", profile.preserves_nan);
  visit("rounds_half_to_even", profile.rounds_half_to_even);
  visit("makes_untaken_loads", profile.makes_untaken_loads);
  visit("drops_barrier_scope", profile.drops_barrier_scope);
  visit("subgroup_size", profile.subgroup_size);
  visit("min_subgroup_size", profile.min_subgroup_size);
  visit("max_subgroup_size", profile.max_subgroup_size);
  visit("matrix", profile.matrix);
  visit("int8_matrix", profile.int8_matrix);
  visit("fast_bfloat16", profile.fast_bfloat16);
  visit("mma_layout", profile.mma_layout);
  visit("emulates_mma", profile.emulates_mma);
  visit("unified_memory", profile.unified_memory);
  visit("compute_units", profile.compute_units);
  visit("max_threads", profile.max_threads);
  visit("shared_bytes", profile.shared_bytes);
  visit("push_constant_bytes", profile.push_constant_bytes);
  visit("max_groups", profile.max_groups);
  visit("max_buffer_bytes", profile.max_buffer_bytes);
  visit("max_submission_work", profile.max_submission_work);
}

Json write(const auto& value) { return value; }
Json write(const Architecture* architecture) { return architecture->name; }
Json write(const OptionalShape& shape) { return shape ? Json{shape->m, shape->n, shape->k} : Json(); }

Json write(const OptionalLayout& layout) {
  if (!layout) return {};
  return {{"left", to_text(layout->left)}, {"right", to_text(layout->right)}, {"sums", to_text(layout->sums)}};
}

void read(const Json& json, auto& value) { json.get_to(value); }
void read(const Json& json, const Architecture*& value) { value = &architecture_named(json.get<std::string>()); }

void read(const Json& json, OptionalLayout& value) {
  const auto fragment = [&](const char* name) { return fragment_layout_from_text(json.at(name).get<std::string>()); };
  if (!json.is_null()) value = MmaLayout{fragment("left"), fragment("right"), fragment("sums")};
}

void read(const Json& json, OptionalShape& value) {
  if (json.is_null()) return;
  const auto [m, n, k] = json.get<std::array<int, 3>>();
  value = MatrixShape{m, n, k};
}

void check(const DeviceProfile& profile) {
  const auto require = [](bool holds, const char* rule) {
    if (!holds) reject("in a device's description, {}", rule);
  };
  // `k_unit` is the number of elements that count as one along K.
  const auto is_usable = [](const OptionalShape& s, int k_unit) {
    return !s || (std::min({s->m, s->n, s->k}) > 0 && s->m % 8 == 0 && s->n % 8 == 0 && s->k % (8 / k_unit) == 0);
  };
  const DeviceProfile least;
  require(profile.max_threads >= least.max_threads && profile.shared_bytes >= least.shared_bytes &&
              profile.push_constant_bytes >= least.push_constant_bytes && profile.max_groups >= least.max_groups &&
              profile.max_buffer_bytes >= least.max_buffer_bytes,
          "no limit may be below the least that Vulkan allows");
  require(profile.compute_units > 0 && profile.max_submission_work > 0,
          "compute_units and max_submission_work must be positive");
  const int lanes = profile.subgroup_size;
  require(
      lanes == 0 || (lanes >= kLeastSubgroupSize && lanes <= 128 && std::has_single_bit(static_cast<unsigned>(lanes))),
      "subgroup_size must be 0, or a power of two from 4 to 128");
  const bool has_range = profile.min_subgroup_size != 0 || profile.max_subgroup_size != 0;
  require(!has_range || (std::has_single_bit(static_cast<unsigned>(profile.min_subgroup_size)) &&
                         profile.min_subgroup_size >= 4 && profile.min_subgroup_size <= profile.subgroup_size &&
                         profile.subgroup_size <= profile.max_subgroup_size && profile.max_subgroup_size <= 128),
          "the range of subgroup sizes must be from a power of two, within 4 to 128, and hold subgroup_size");
  require(is_usable(profile.matrix, 1) && is_usable(profile.int8_matrix, 4),
          "the sides of a matrix must be multiples of 8 elements");
  if (!profile.mma_layout) return;
  const MmaLayout& layout = *profile.mma_layout;
  require(is_consistent(layout), "the MMA layout must give each element one place");
  require(profile.emulates_mma || (profile.matrix == shape_of(layout) && lanes == lanes_of(layout)),
          "the MMA layout must be of the matrix's shape and the subgroup's size");
}

}  // namespace

std::string to_json(const DeviceProfile& profile) {
  Json json;
  for_each_field(profile, [&](const char* name, const auto& value) { json[name] = write(value); });
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

DeviceProfile profile_from_json(std::string_view text) {
  DeviceProfile profile;
  try {
    Json json = Json::parse(text);
    json.erase("note");
    for_each_field(profile, [&](const char* name, auto& value) {
      if (json.contains(name)) read(json[name], value);
      json.erase(name);
    });
    if (!json.empty()) reject("a device's description has the unknown field '{}'", json.begin().key());
  } catch (const Json::exception& error) {
    reject("a device's description cannot be read: {}", error.what());
  }
  check(profile);
  return restricted(profile, "");  // That drops each capability whose prerequisites are missing.
}

}  // namespace pumice
