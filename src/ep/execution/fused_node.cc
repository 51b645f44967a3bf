#include "ep/execution/fused_node.h"

#include <utility>

#include "ep/allocator.h"

namespace pumice::ep {

FusedNode::FusedNode(SessionState& state, ImportedPartition partition)
    : OrtNodeComputeInfo{}, state_(state), partition_(PartitionKernel::make(state, std::move(partition))) {
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** compute_state) {
    *compute_state = nullptr;
    // ORT makes kernels after it has finished partitioning, and has uploaded the initializers that it keeps.
    return catch_to_status([&] {
      SessionState& shared = entered<FusedNode>(self).state_;
      charge_this_thread_to({});
      shared.report.publish();
      if (shared.session) shared.session->memory().finish_opening();
    });
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return entered<FusedNode>(self).partition_->compute(context);
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

}  // namespace pumice::ep
