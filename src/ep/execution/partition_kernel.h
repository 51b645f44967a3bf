// A partition, made ready for ORT to call on the tensors of a kernel context.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "engine/trace.h"
#include "ep/ort.h"
#include "ep/session_state.h"
#include "ops/model.h"

namespace pumice::ep {

struct ImportedPartition {
  ops::Model model;
  // Where the kernel context has each of the model's inputs and outputs.
  std::vector<size_t> input_slots;
  std::vector<size_t> output_slots;
  bool is_in_body = false;
  bool half_precision = false;  // A compiled model's.
};

class PartitionKernel {
 public:
  // One that runs on the session's GPU or, on the virtual device, one that only compiles. `state` must outlive it.
  static std::unique_ptr<PartitionKernel> make(SessionState& state, ImportedPartition partition);

  PartitionKernel(const PartitionKernel&) = delete;
  PartitionKernel& operator=(const PartitionKernel&) = delete;
  virtual ~PartitionKernel() = default;

  virtual OrtStatus* compute(OrtKernelContext* context) noexcept = 0;

 protected:
  PartitionKernel(SessionState& state, const ImportedPartition& partition);

  SessionState& state() const { return state_; }
  // Where the run on this thread should be recorded: in the session's trace, or else in that of ORT's profiler.
  engine::TracePoint trace_point() const;

  // These count the inputs and outputs of the partition's model.
  size_t input_count() const { return input_slots_.size(); }
  const OrtValue* input(OrtKernelContext* context, size_t index) const;
  OrtValue* allocate_output(OrtKernelContext* context, size_t index, std::span<const int64_t> shape) const;

 private:
  SessionState& state_;
  std::vector<size_t> input_slots_;
  std::vector<size_t> output_slots_;
  size_t number_;  // In the session's trace.
};

}  // namespace pumice::ep
