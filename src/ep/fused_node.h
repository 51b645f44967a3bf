// A compiled partition, as the kernel that ORT calls in each run.
#pragma once

#include <cstddef>
#include <memory>

#include "ep/fallback_report.h"
#include "ep/ort.h"
#include "ops/model.h"
#include "runtime/executable.h"

namespace pumice::ep {

class FusedNode : public OrtNodeComputeInfo {
 public:
  // `heap` is that of the session's GPU. It and `report` outlive the node.
  FusedNode(std::shared_ptr<runtime::Session> session, ops::Model model, runtime::TensorHeap& heap,
            FallbackReport& report);

 private:
  void compute(OrtKernelContext* context);

  size_t input_count_;
  runtime::Executable executable_;
  runtime::TensorHeap* heap_;
  FallbackReport* report_;
};

}  // namespace pumice::ep
