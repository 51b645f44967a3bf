// Decides which convolutions take Winograd's algorithm, and with which tile.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "passes/analysis.h"
#include "passes/convolution/winograd_cost.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;
using kernels::gemm::Sizes;

namespace {

// The memory for one band of tiles, for one convolution's transformed weights, and for all those that are kept.
constexpr int64_t kMostBytes = int64_t{64} << 20;
constexpr int64_t kShareOfMemoryLimit = 32;
// The estimates are rough, and the direct way takes less memory and fewer shaders.
constexpr double kLeastSpeedup = 1.2;
// A free size is judged by its cost for each tile at this many.
constexpr int64_t kManyTiles = 1 << 14;

struct Candidate {
  Winograd plan;
  double gain = 0;   // In microseconds. With free sizes, for each pixel of a large image.
  Expr gain_in_run;  // With free sizes.
};

class Chooser {
 public:
  Chooser(const Graph& graph, const Uses& uses, const DeviceProfile& profile, const Options& options)
      : graph_(graph),
        uses_(uses),
        profile_(profile),
        forced_tile_(options.winograd_tile),
        most_bytes_(std::min(kMostBytes, options.memory_limit.value_or(INT64_MAX) / kShareOfMemoryLimit)),
        bytes_to_keep_(most_bytes_) {}

  // By the place of their nodes.
  std::map<size_t, Winograd> choose(Symbols& symbols) {
    std::map<size_t, Winograd> chosen;
    std::map<size_t, Winograd> if_large;
    Expr gain_in_run = cast(0, DataType::kFloat64);
    for (const auto& [place, loops] : convolutions()) {
      const auto best = best_for(graph_.nodes[place], loops);
      if (!best) continue;
      if (best->plan.folds_weights) bytes_to_keep_ -= best->plan.weight_bytes();
      const bool is_settled = forced_tile_ || best->plan.tiles().constant();
      (is_settled ? chosen : if_large).emplace(place, best->plan);
      if (!is_settled) gain_in_run = gain_in_run + best->gain_in_run;
    }
    // Those of free sizes change over together, since each guard is another program.
    if (symbols.holds(less(0, gain_in_run))) chosen.merge(if_large);
    return chosen;
  }

 private:
  // Those with the fewest weights come first, and so have the first claim to keeping them transformed.
  std::vector<std::pair<size_t, Convolution>> convolutions() const {
    std::vector<std::pair<size_t, Convolution>> all;
    for (size_t place = 0; place < graph_.nodes.size(); ++place) {
      const Node& node = graph_.nodes[place];
      if (auto loops = Convolution::match(node); loops && may_regroup(graph_, node, uses_))
        all.emplace_back(place, *std::move(loops));
    }
    std::ranges::stable_sort(all, {}, [](const auto& each) {
      const Convolution& loops = each.second;
      return count_of(join(join(loops.groups, loops.filters), loops.channels)).offset();
    });
    return all;
  }

  std::optional<Candidate> best_for(const Node& node, const Convolution& loops) const {
    const Contract& contract = *node.as<Contract>();
    std::optional<Candidate> best;
    for (const int tile : {2, 4}) {
      // The larger tile has three times the error, and is not exact for whole numbers. Halves lose far more than that.
      if (forced_tile_ ? tile != *forced_tile_ : tile == 4 && !contract.half_operands) continue;
      Winograd plan{.loops = loops, .tile = tile, .max_band_bytes = most_bytes_};
      if (plan.weight_bytes() > most_bytes_ || plan.tiles() == 0) continue;
      plan.folds_weights = is_weight(graph_, contract.rhs) && plan.weight_bytes() <= bytes_to_keep_;
      if (forced_tile_) return Candidate{plan};
      if (const Candidate candidate = weigh(node, plan); candidate.gain > (best ? best->gain : 0)) best = candidate;
    }
    return best;
  }

  Candidate weigh(const Node& node, const Winograd& plan) const {
    kernels::gemm::Operands operands = kernels::gemm::Operands::of(node);
    operands.packed_rhs = is_weight(graph_, node.as<Contract>()->rhs);
    const Dim pixels = count_of(plan.loops.images) * count_of(plan.loops.pixel);
    const ConvolutionCost cost{profile_, plan, operands, pixels.constant() ? Sizes::kFixed : Sizes::kFree};
    if (pixels.constant())
      return {plan, cost.direct_time(pixels.offset()) - kLeastSpeedup * cost.winograd_time(plan.tiles().offset())};

    const int64_t many_pixels = kManyTiles * plan.tile * plan.tile;
    const double for_pixel = cost.direct_time(many_pixels) / static_cast<double>(many_pixels);
    const double for_tile = kLeastSpeedup * cost.winograd_time(kManyTiles) / kManyTiles;
    const auto real = [](const Dim& size) { return cast(Expr::size(size), DataType::kFloat64); };
    return {plan, for_pixel - for_tile / (plan.tile * plan.tile),
            real(pixels) * for_pixel - real(plan.tiles()) * for_tile - cost.winograd_time(1)};
  }

  const Graph& graph_;
  const Uses& uses_;
  const DeviceProfile& profile_;
  std::optional<int> forced_tile_;
  int64_t most_bytes_;
  int64_t bytes_to_keep_;  // What is left for folded weights.
};

}  // namespace

void use_winograd(Graph& graph, Symbols& symbols, const Uses& uses, const DeviceProfile& profile,
                  const Options& options) {
  const std::map<size_t, Winograd> plans = Chooser(graph, uses, profile, options).choose(symbols);
  for (size_t place = 0; Node& node : std::exchange(graph.nodes, {})) {
    if (const auto plan = plans.find(place++); plan != plans.end()) {
      add_winograd(graph, node, plan->second);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
}

}  // namespace pumice::passes
