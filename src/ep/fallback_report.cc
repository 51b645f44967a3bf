#include "ep/fallback_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "ep/claim.h"
#include "ep/ort_graph.h"

namespace pumice::ep {

void FallbackReport::add_displaced(const OrtNode* node) {
  displaced_.push_back({std::string(domain_of(node)), std::string(op_of(node)), std::string(name_of(node)),
                        "its tensors must be in host memory"});
}

void FallbackReport::update(const OrtGraph* main_graph, const DeviceProfile& profile) {
  declined_ = displaced_;
  add_nodes(main_graph, profile);
}

void FallbackReport::add_nodes(const OrtGraph* graph, const DeviceProfile& profile) {
  for (const OrtNode* node : nodes_of(graph)) {
    const std::string_view provider = provider_of(node);
    if (!provider.empty() && provider != "CPUExecutionProvider") continue;
    const auto reason = reason_to_decline(node, profile);
    if (!reason) continue;
    declined_.push_back({std::string(domain_of(node)), std::string(op_of(node)), std::string(name_of(node)), *reason});
    for (const Body& body : bodies_of(node)) add_nodes(body.graph, profile);
  }
}

bool FallbackReport::may_change() const {
  return std::ranges::any_of(declined_, [](const Declined& node) {
    return !node.domain.empty() && node.domain != "ai.onnx.ml" && node.domain != "com.microsoft";
  });
}

void FallbackReport::publish() {
  // The load spares concurrent runs a contended write.
  if (published_.load() || published_.exchange(true) || declined_.empty()) return;

  struct Tally {
    int count;
    std::string_view first_reason;
  };
  std::map<std::string, Tally> operators;
  for (const Declined& node : declined_) {
    const std::string op = node.domain.empty() ? node.op : fmt::format("{}.{}", node.domain, node.op);
    ++operators.try_emplace(op, Tally{0, node.note}).first->second.count;
    const std::string line = fmt::format("Pumice declines the {} node '{}': {}", op, node.name, node.note);
    log(*logger_, ORT_LOGGING_LEVEL_INFO, line.c_str());
  }

  std::vector<std::string> entries;
  entries.reserve(operators.size());
  for (const auto& [op, tally] : operators) {
    entries.push_back(fmt::format("{} {} ({})", tally.count, op, tally.first_reason));
  }
  const std::string warning = fmt::format(
      "Pumice leaves these nodes to the CPU: {}. Log at severity 1 to list each node.", fmt::join(entries, "; "));
  log(*logger_, ORT_LOGGING_LEVEL_WARNING, warning.c_str());
}

}  // namespace pumice::ep
