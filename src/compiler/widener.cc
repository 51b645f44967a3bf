#include "compiler/widener.h"

namespace pumice::compiler {

void Widener::widen(std::span<const std::pair<ir::Narrowing, std::string_view>> findings) {
  widenings_.insert(findings.begin(), findings.end());
  ++rounds_;
}

void Widener::prepare(ir::Graph& graph, Options& options) const {
  options.half_precision |= starts_in_half_;
  if (rounds_ >= kMostRounds) {
    options.half_precision = false;
    graph.kept_wide = {{"every node", "too many runs found values that do not fit fp16"}};
  }
  // Without saturation, the infinity from one overflow would hide all the later ones, and each would cost a round.
  graph.saturates = rounds_ > 0;
}

}  // namespace pumice::compiler
