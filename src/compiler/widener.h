// What runs teach a model in `precision=fp16`: which of its parts must go back to fp32.
//
// Kernels check each value that they round to fp16. A run that finds one unfit throws before it hands on any result,
// and is repeated with a program that keeps more in fp32.
#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "base/options.h"
#include "ir/graph.h"
#include "passes/precision/precision.h"

namespace pumice::compiler {

class Widener {
 public:
  // Each round adds the findings of one run. After the last, the whole model is in fp32.
  static constexpr int kMostRounds = 8;

  Widener() = default;
  // With `starts_in_half`, the model starts in fp16 whatever the options say.
  explicit Widener(bool starts_in_half) : starts_in_half_(starts_in_half) {}

  // Takes the uses of fp16 that a run has proved wrong, each with the reason.
  void widen(std::span<const std::pair<ir::Narrowing, std::string_view>> findings);

  int rounds() const { return rounds_; }
  const passes::Widenings& widenings() const { return widenings_; }

  // Adjusts a graph that is about to be optimised, and the options for that, to the number of rounds so far.
  void prepare(ir::Graph& graph, Options& options) const;

 private:
  bool starts_in_half_ = false;
  passes::Widenings widenings_;
  int rounds_ = 0;
};

}  // namespace pumice::compiler
