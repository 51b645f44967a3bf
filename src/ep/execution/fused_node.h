// A partition, as the kernel that ORT calls in each run.
#pragma once

#include <memory>

#include "ep/execution/partition_kernel.h"
#include "ep/ort.h"

namespace pumice::ep {

class FusedNode : public OrtNodeComputeInfo, public Hosted {
 public:
  // `state` outlives the node.
  FusedNode(SessionState& state, ImportedPartition partition);

 private:
  SessionState& state_;
  std::unique_ptr<PartitionKernel> partition_;
};

}  // namespace pumice::ep
