#include "base/parallel.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include "gpu_fixture.h"

namespace pumice::test {
namespace {

TEST(Parallel, VisitsEachIndexOnce) {
  for (const size_t count : {0, 1, 2, 1000}) {
    std::vector<std::atomic<int>> visits(count);
    parallel_for(count, [&](size_t index) { ++visits[index]; });
    EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count);
  }
}

TEST(Parallel, NestsAndServesManyThreads) {
  std::atomic<int> calls = 0;
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] { parallel_for(50, [&](size_t) { parallel_for(20, [&](size_t) { ++calls; }); }); });
  }
  callers.clear();
  EXPECT_EQ(calls, 4 * 50 * 20);
}

TEST(Parallel, RethrowsAndStaysUsable) {
  const auto throw_at_seven = [](size_t index) {
    if (index == 7) throw std::out_of_range("seven");
  };
  EXPECT_THROW(parallel_for(100, throw_at_seven), std::out_of_range);
  EXPECT_NO_THROW(parallel_for(7, throw_at_seven));
}

TEST(Parallel, CopiesExactlyTheBytesAskedFor) {
  const Bytes from = noise(3 * kMiB + 5, 1);
  Bytes to(from.size() + 1);
  parallel_copy(to.data(), from.data(), from.size());
  EXPECT_TRUE(std::equal(from.begin(), from.end(), to.begin()));
  EXPECT_EQ(to.back(), std::byte{0});
  parallel_copy(nullptr, nullptr, 0);
}

}  // namespace
}  // namespace pumice::test
