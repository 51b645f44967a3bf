// Reads the flags that kernels raise about the values that they round to fp16, in `precision=fp16`.
#pragma once

#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "program/plan.h"
#include "program/shader_reports.h"
#include "runtime/shaders/shader_table.h"

namespace pumice::runtime {

// The run's results are wrong, but its inputs are unchanged. It can be repeated with a program that keeps more in fp32.
struct DoesNotFitHalf : std::exception {
  // The uses of fp16 to undo, each with its reason, in the order that they went wrong. Empty if an infinity may have
  // hidden an overflow, so that the checks prove nothing.
  std::vector<std::pair<ir::Narrowing, std::string_view>> findings;

  std::string warning() const;
};

// `flags` has what a run reported for each of the plan's range checks.
void throw_unless_all_fit(const program::Plan& plan, const ShaderTable& shaders,
                          std::span<const program::RangeFlags> flags);

}  // namespace pumice::runtime
