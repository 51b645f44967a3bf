// Static memory planning: places blocks of known lifetimes in one arena, so that those not alive together share memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pumice::compiler {

// Memory that is in use from the start of one level to the end of another.
struct Lifetime {
  int64_t bytes = 0;
  int first_level = 0;
  int last_level = 0;
};

struct MemoryPlan {
  std::vector<int64_t> offsets;  // For each lifetime. Multiples of kMemoryAlignment.
  int64_t bytes = 0;
};
constexpr int64_t kMemoryAlignment = 256;

// Best fit, in one sweep over the levels. It runs for every new set of sizes, so it must be quick.
MemoryPlan plan_memory(std::span<const Lifetime> lifetimes);

}  // namespace pumice::compiler
