// Pumice's part in one ORT session: it claims partitions and compiles them.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>

#include "base/options.h"
#include "ep/fallback_report.h"
#include "ep/ort.h"
#include "runtime/gpu.h"
#include "runtime/session.h"

namespace pumice::ep {

class Provider : public OrtEp {
 public:
  Provider(std::shared_ptr<runtime::Gpu> gpu, const Options& options, const OrtLogger& logger);

  std::shared_ptr<runtime::Journal> journal() const { return {session_, &session_->journal()}; }

 private:
  void get_capability(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void compile(const OrtGraph** graphs, const OrtNode** fused_nodes, std::span<OrtNodeComputeInfo*> results);

  std::shared_ptr<runtime::Gpu> gpu_;
  std::shared_ptr<runtime::Session> session_;
  Owned<OrtKernelRegistry> registry_;
  FallbackReport report_;
  bool has_partitions_ = false;
  std::set<std::string, std::less<>> model_inputs_;
};

}  // namespace pumice::ep
