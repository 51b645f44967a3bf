// Compiles a model for a device that is only described, and traces the plans in place of running them.
//
// Nothing is computed. Where a later stage depends on a value from the device, such as NonZero's count, that is taken
// to be 1. The model's outputs have their shapes, but hold zeros unless the host works them out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "compiler/compile.h"
#include "engine/trace.h"

namespace pumice::engine {

class DryRun {
 public:
  struct Input {
    std::vector<int64_t> shape;
    std::span<const std::byte> bytes;
  };
  using OutputAllocator = std::function<std::span<std::byte>(size_t index, std::span<const int64_t> shape)>;

  // The model's constants may borrow their bytes until this returns.
  DryRun(compiler::Target target, ops::Model model);

  void run(std::span<const Input> inputs, const OutputAllocator& allocate_output, TracePoint point) const;

 private:
  compiler::Target target_;
  std::shared_ptr<const ops::Stage> first_stage_;
};

}  // namespace pumice::engine
