// A partition, as the kernel that ORT calls in each run.
#pragma once

#include "ep/execution/compiled_partition.h"
#include "ep/ort.h"

namespace pumice::ep {

class FusedNode : public OrtNodeComputeInfo {
 public:
  // `state` outlives the node.
  FusedNode(SessionState& state, ImportedPartition partition);

 private:
  SessionState& state_;
  CompiledPartition partition_;
};

}  // namespace pumice::ep
