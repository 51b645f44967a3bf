// Runs a partition on the session's GPU.
#pragma once

#include <cstddef>
#include <vector>

#include "engine/executable.h"
#include "ep/execution/partition_kernel.h"

namespace pumice::ep {

class GpuPartition : public PartitionKernel {
 public:
  GpuPartition(SessionState& state, ImportedPartition partition);

  // Inputs and outputs may each be on the host or on the device.
  OrtStatus* compute(OrtKernelContext* context) noexcept override;

 private:
  // `saved` is null if the session has only this partition.
  void run(OrtKernelContext* context, SavedInputs* saved);

  bool is_in_body_;
  std::vector<size_t> input_ids_;  // Among the session's Readers.
  engine::Executable executable_;
};

}  // namespace pumice::ep
