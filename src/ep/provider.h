// Pumice's part in one ORT session: it claims partitions and compiles them.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "base/options.h"
#include "ep/fallback_report.h"
#include "ep/profiling_api.h"
#include "ep/runs.h"
#include "runtime/gpu.h"
#include "runtime/session.h"

namespace pumice::ep {

class Provider : public ProfilingEp {
 public:
  // The session's allocator needs a logger that outlives the session.
  Provider(std::shared_ptr<runtime::Gpu> gpu, const Options& options, const OrtLogger& logger,
           const OrtLogger& process_logger);

  // Before ORT offers it a graph.
  void keep_journal(std::shared_ptr<runtime::Journal> journal) { journal_ = std::move(journal); }

 private:
  void get_capability(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void compile(const OrtGraph** graphs, const OrtNode** fused_nodes, std::span<OrtNodeComputeInfo*> results);

  std::shared_ptr<runtime::Session> session_;
  Owned<OrtKernelRegistry> registry_;
  const OrtLogger* process_logger_;
  FallbackReport report_;
  Runs runs_;
  std::shared_ptr<runtime::Journal> journal_;  // Mostly null.
  bool has_partitions_ = false;
  std::set<std::string, std::less<>> model_inputs_;
};

}  // namespace pumice::ep
