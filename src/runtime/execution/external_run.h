// A run in the application's own command buffer. Pumice submits nothing and waits for nothing, and all memory but the
// weights and the run's report is the application's.
#pragma once

#include <span>

#include "runtime/execution/loaded_program.h"
#include "runtime/memory/buffer_pool.h"

namespace pumice::runtime {

class ExternalRun {
 public:
  // The bytes of working memory that the plan needs. Its address must be a multiple of program::kTensorAlignment.
  static int64_t temporary_bytes(const LoadedPlan& loaded);

  // Records the run, or nothing if it throws. `program` and `loaded` must live until it has finished. `rng_state` is
  // empty, or else takes the place of the last input. `reports` lends host memory.
  ExternalRun(vulkan::CommandBuffer& commands, const LoadedProgram& program, const LoadedPlan& loaded,
              std::span<const vulkan::Region> inputs, std::span<const std::byte> rng_state,
              std::span<const vulkan::Region> results, vulkan::Region temporary, const DeviceProfile& profile,
              BufferPool& reports);

  // Once the GPU has finished. Throws DoesNotFitHalf if a range check has failed, and rejects a bad index.
  void check() const;

 private:
  const program::Plan& plan_;
  Resources resources_;
  PooledBuffer report_;  // A FaultRecord, and then the range flags.
};

}  // namespace pumice::runtime
