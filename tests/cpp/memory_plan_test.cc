#include "compiler/memory_plan.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace pumice::compiler {
namespace {

TEST(MemoryPlan, WhatIsAliveTogetherNeverOverlaps) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<Lifetime> lifetimes(seed % 60);
    for (Lifetime& lifetime : lifetimes) {
      lifetime.bytes = static_cast<int64_t>(random() % 8 * (random() % 600)) << (seed % 2 * 24);
      lifetime.first_level = static_cast<int>(random() % 20);
      lifetime.last_level = lifetime.first_level + static_cast<int>(random() % 5);
    }
    const MemoryPlan plan = plan_memory(lifetimes);
    const auto end = [&](size_t i) { return plan.offsets[i] + lifetimes[i].bytes; };
    for (size_t i = 0; i < lifetimes.size(); ++i) {
      ASSERT_EQ(plan.offsets[i] % kMemoryAlignment, 0);
      ASSERT_LE(end(i), plan.bytes);
      for (size_t j = 0; j < i; ++j) {
        const bool together =
            lifetimes[i].first_level <= lifetimes[j].last_level && lifetimes[j].first_level <= lifetimes[i].last_level;
        ASSERT_FALSE(together && std::max(plan.offsets[i], plan.offsets[j]) < std::min(end(i), end(j)));
      }
    }
  }
}

TEST(MemoryPlan, AChainNeedsRoomForTwo) {
  std::vector<Lifetime> chain;
  for (int level = 0; level < 50; ++level) chain.push_back({4096, level, level + 1});
  EXPECT_EQ(plan_memory(chain).bytes, 2 * 4096);
}

}  // namespace
}  // namespace pumice::compiler
