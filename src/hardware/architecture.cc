#include "hardware/architecture.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.h"

namespace pumice {

std::span<const Architecture* const> architectures() {
  static const std::array all{&generic_architecture(), &hopper_architecture()};
  return all;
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
