// A compiled partition, as the kernel that ORT calls in each run.
#pragma once

#include <cstddef>
#include <memory>

#include "ep/fallback_report.h"
#include "ep/ort.h"
#include "ops/model.h"
#include "runtime/executable.h"
#include "runtime/session.h"

namespace pumice::ep {

class FusedNode : public OrtNodeComputeInfo {
 public:
  // `report` outlives the node.
  FusedNode(const std::shared_ptr<runtime::Session>& session, ops::Model model, FallbackReport& report);

 private:
  void compute(OrtKernelContext* context);

  size_t input_count_;
  runtime::Journal* journal_;
  size_t number_;  // In the journal.
  runtime::Executable executable_;
  runtime::TensorHeap* heap_;
  FallbackReport* report_;
};

}  // namespace pumice::ep
