// A compiled partition, as the kernel that ORT calls in each run.
#pragma once

#include <cstddef>
#include <memory>

#include "ep/fallback_report.h"
#include "ep/ort.h"
#include "ep/runs.h"
#include "ops/model.h"
#include "runtime/executable.h"
#include "runtime/session.h"

namespace pumice::ep {

class FusedNode : public OrtNodeComputeInfo {
 public:
  // `report` and `runs` outlive the node. `journal` may be null.
  FusedNode(const std::shared_ptr<runtime::Session>& session, ops::Model model, FallbackReport& report,
            const Runs& runs, std::shared_ptr<runtime::Journal> journal);

 private:
  void compute(OrtKernelContext* context);

  size_t input_count_;
  runtime::Session* session_;
  std::shared_ptr<runtime::Journal> journal_;
  size_t number_;  // In the journal.
  runtime::Executable executable_;
  FallbackReport* report_;
  const Runs* runs_;
};

}  // namespace pumice::ep
