// A partition made ready to run, on the tensors of ORT's kernel context.
#pragma once

#include <cstddef>
#include <vector>

#include "engine/executable.h"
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
};

class CompiledPartition {
 public:
  // `state` outlives it.
  CompiledPartition(SessionState& state, ImportedPartition partition);

  // Inputs and outputs may each be on the host or on the device.
  OrtStatus* compute(OrtKernelContext* context) noexcept;

 private:
  void run(OrtKernelContext* context, SavedInputs* saved);

  SessionState& state_;
  std::vector<size_t> input_slots_;
  std::vector<size_t> output_slots_;
  bool is_in_body_;
  std::vector<size_t> input_ids_;  // Among the session's readers.
  size_t number_;                  // In the journal.
  runtime::Executable executable_;
};

}  // namespace pumice::ep
