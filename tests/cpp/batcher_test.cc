#include "runtime/execution/batcher.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

namespace pumice::test {
namespace {

using runtime::Batcher;
using runtime::PendingRun;

// The batcher only passes the addresses of runs on, so a counter stands in for one.
const PendingRun& as_run(const int& counter) { return *reinterpret_cast<const PendingRun*>(&counter); }
int& counter_of(const PendingRun* run) { return *const_cast<int*>(reinterpret_cast<const int*>(run)); }

TEST(Batcher, ExecutesEachRunOnceInAtMostTwoBatchesAtATime) {
  Batcher batcher;
  std::atomic<int> executing = 0;
  std::atomic<int> batches = 0;
  constexpr int kThreads = 20;
  constexpr int kTurns = 30;
  const auto serve = [&] {
    int executions = 0;
    for (int turn = 1; turn <= kTurns; ++turn) {
      batcher.run(as_run(executions), [&](auto runs) {
        EXPECT_LE(++executing, 2);
        EXPECT_LE(runs.size(), Batcher::kMostRuns);
        EXPECT_EQ(runs[0], &as_run(executions));
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        for (const PendingRun* run : runs) ++counter_of(run);
        ++batches;
        --executing;
      });
      EXPECT_EQ(executions, turn);
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < kThreads; ++i) threads.emplace_back(serve);
  }
  EXPECT_LT(batches, kThreads * kTurns);
}

TEST(Batcher, AFailureReachesEveryRunOfItsBatchAndNoLaterOne) {
  Batcher batcher;
  const int counter = 0;
  const auto fail_slowly = [](auto) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    throw std::runtime_error("lost");
  };
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 6; ++i)
      threads.emplace_back([&] { EXPECT_THROW(batcher.run(as_run(counter), fail_slowly), std::runtime_error); });
  }
  EXPECT_NO_THROW(batcher.run(as_run(counter), [](auto) {}));
}

}  // namespace
}  // namespace pumice::test
