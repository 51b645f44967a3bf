// What the partitions of one ORT session share: what they are compiled for, their programs, and their device memory.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "compiler/compile.h"
#include "engine/program_cache.h"
#include "runtime/session_memory.h"
#include "vulkan/guard_bytes.h"

namespace pumice::engine {

// Thread-safe.
class Session {
 public:
  using Logger = std::function<void(const std::string& warning)>;

  // `profile` is the GPU's, or that with some capabilities taken away.
  Session(std::shared_ptr<runtime::Gpu> gpu, const DeviceProfile& profile, const Options& options, Logger logger = {})
      : target_(profile, options, vulkan::guard_bytes()),
        logger_(std::move(logger)),
        memory_(std::move(gpu), profile, options) {}

  const compiler::Target& target() const { return target_; }
  runtime::SessionMemory& memory() { return memory_; }
  runtime::Gpu& gpu() { return memory_.gpu(); }
  ProgramCache& programs() { return programs_; }

  // Tells the user, through the ORT session's log.
  void warn(const std::string& message) const {
    if (logger_) logger_(message);
  }

 private:
  compiler::Target target_;
  Logger logger_;  // May be empty.
  runtime::SessionMemory memory_;
  ProgramCache programs_;
};

}  // namespace pumice::engine
