// Tells the user, once, which nodes of a model run on the CPU and why.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "engine/trace.h"
#include "ep/ort.h"
#include "hardware/device_profile.h"

namespace pumice::ep {

// ORT inlines the functions that no provider claims and offers the graph again, without saying which offer is the
// last. So the report is kept up to date, and published when partitioning is known to be over.
class FallbackReport {
 public:
  using Declined = engine::Trace::Node;

  explicit FallbackReport(const OrtLogger& logger) : logger_(&logger) {}

  // A node that Pumice supports, but must leave to the CPU where it stands. It counts from the next `update`.
  void add_displaced(const OrtNode* node);
  void update(const OrtGraph* main_graph, const DeviceProfile& profile);

  const std::vector<Declined>& declined() const { return declined_; }

  // Whether some declined node may be a function of the model's own, which ORT has yet to inline.
  bool may_change() const;

  // Logs a warning that names the operators, and each node's reason as information. Later calls do nothing.
  void publish();

 private:
  void add_nodes(const OrtGraph* graph, const DeviceProfile& profile);

  const OrtLogger* logger_;
  std::vector<Declined> displaced_;
  std::vector<Declined> declined_;
  std::atomic<bool> published_ = false;
};

}  // namespace pumice::ep
