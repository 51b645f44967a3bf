// Counters for the whole process, which users read through `stats()`.
#pragma once

#include <atomic>
#include <cstdint>

namespace pumice {

struct Stats {
  std::atomic<int64_t> submits;
  std::atomic<int64_t> waits;  // Times the host needed a submission finished, even if it already was.
  std::atomic<int64_t> shaders_compiled;
  std::atomic<int64_t> programs_built;
  std::atomic<int64_t> device_bytes;   // Held now.
  std::atomic<int64_t> staging_bytes;  // Held now.
};

inline Stats& stats() {
  static Stats counters;
  return counters;
}

}  // namespace pumice
