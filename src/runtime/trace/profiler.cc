#include "runtime/trace/profiler.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "base/error.h"
#include "base/parallel.h"
#include "base/platform.h"
#include "runtime/trace/plan_report.h"

namespace pumice::runtime {
namespace {

// Tab-separated: loops, floating-point operations of the products, bytes that must move, nodes.
std::string describe(const ir::Graph& graph, const CompiledNode& launch, ir::Evaluator& sizes) {
  const auto [kept, reduced, flops, bytes] = work_of(graph, launch, sizes);
  return fmt::format("{}\t{}\t{}\t{}\t{}", fmt::join(kept, "x"), fmt::join(reduced, "x"), flops, bytes,
                     launch.node().origins);
}

}  // namespace

bool profiling() {
  static const bool is_set = platform::environment_variable("PUMICE_PROFILE").has_value();
  return is_set;
}

void write_profile(const Planner& planner, std::span<const CompiledNode* const> launches,
                   std::span<const int64_t> symbols, Frame& frame, std::span<const uint64_t> table) {
  ir::Evaluator sizes(symbols);
  const bool sweeps = platform::environment_variable("PUMICE_PROFILE_ALTERNATIVES").has_value();
  // For each launch, its choice and then its alternatives. Round n runs the nth of each.
  std::vector<std::vector<kernels::Dispatch>> variants;
  size_t rounds = 0;
  for (const CompiledNode* launch : launches) {
    variants.push_back({launch->kernel().plan(sizes)});
    constexpr size_t kMostAlternatives = 14;
    for (const auto& variant : sweeps ? launch->kernel().variants(sizes) : std::vector<kernels::Variant>()) {
      if (variants.back().size() <= kMostAlternatives)
        variants.back().push_back(launch->kernel().dispatch(variant, sizes));
    }
    rounds = std::max(rounds, variants.back().size());
  }
  std::vector<Plan> plans(rounds);
  parallel_for(rounds, [&](size_t round) {
    std::vector<kernels::Dispatch> dispatches;
    dispatches.reserve(variants.size());
    for (const auto& all : variants) dispatches.push_back(all[round < all.size() ? round : 0]);
    ir::Evaluator own_sizes(symbols);
    plans[round] = planner.plan(launches, dispatches, own_sizes);
  });

  std::ofstream file(platform::environment_variable("PUMICE_PROFILE").value_or(""), std::ios::app);
  for (size_t round = 0; round < rounds; ++round) {
    // A GPU lowers its clocks while shaders compile, and is slow to raise them.
    const std::vector<double> microseconds =
        frame.time_steps(plans[round], table, std::chrono::milliseconds(round == 0 ? 600 : 0));
    std::map<const CompiledNode*, double> totals;  // Over the steps of a loop.
    for (size_t i = 0; i < microseconds.size(); ++i) totals[plans[round].steps[i].launch] += microseconds[i];
    for (size_t i = 0; i < launches.size(); ++i) {
      if (!totals.contains(launches[i]) || round >= variants[i].size()) continue;
      file << fmt::format("{}\t{}\t{}\t{:.2f}\t{}\t{}\t{}\n", round, i, launches[i]->level(), totals[launches[i]],
                          launches[i]->kernel().label(variants[i][round].variant), variants[i][round].groups,
                          describe(planner.graph, *launches[i], sizes));
    }
  }
  if (!file.flush()) reject("cannot write the file that PUMICE_PROFILE names");
}

}  // namespace pumice::runtime
