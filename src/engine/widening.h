// What runs teach a model in `precision=fp16`: which of its parts must go back to fp32.
//
// Kernels check each value that they narrow. A run that finds one unfit throws before any of its results is handed on,
// and is repeated with a wider program.
#pragma once

#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/options.h"
#include "hardware/device_profile.h"
#include "ir/graph.h"
#include "passes/precision/precision.h"
#include "program/shader.h"

namespace pumice::runtime {

struct DoesNotFitHalf : std::exception {
  // Each with its reason. The first is what went wrong first. Empty if an infinity left the checks in doubt.
  std::vector<std::pair<ir::Narrowing, std::string_view>> findings;

  std::string warning() const;
};

// `flags` has what a run reported for each of its `checks`, which are in the order that they ran.
void throw_unless_all_fit(std::span<const ir::Narrowings* const> checks, std::span<const kernels::RangeFlags> flags);

class Widener {
 public:
  // Each round adds the findings of one run. After the last, the whole model is in fp32.
  static constexpr int kMostRounds = 8;

  int rounds() const { return rounds_; }
  void widen(const DoesNotFitHalf& failure);

  // Optimises a graph as widely as the runs so far have called for.
  void optimize(ir::Graph& graph, const DeviceProfile& profile, Options options) const;

 private:
  passes::Widenings widenings_;
  int rounds_ = 0;
};

}  // namespace pumice::runtime
