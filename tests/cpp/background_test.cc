#include "base/background.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <stdexcept>
#include <thread>

namespace pumice::test {
namespace {

using namespace std::chrono_literals;

TEST(Background, ATaskMayFailOrAddAnother) {
  std::promise<void> done;
  BackgroundTasks tasks;
  tasks.add([] { throw std::runtime_error("no memory"); });
  tasks.add([&] { tasks.add([&] { done.set_value(); }); }, 1ms);
  EXPECT_EQ(done.get_future().wait_for(60s), std::future_status::ready);
}

TEST(Background, ClosingWaitsForARunningTaskAndDropsTheOthers) {
  std::promise<void> started;
  std::atomic<int> finished = 0;
  {
    BackgroundTasks tasks;
    tasks.add([&] { finished += 10; }, 1h);
    tasks.add([&] {
      started.set_value();
      std::this_thread::sleep_for(20ms);
      tasks.add([&] { finished += 100; }, 1h);
      ++finished;
    });
    started.get_future().wait();
  }
  EXPECT_EQ(finished, 1);
}

}  // namespace
}  // namespace pumice::test
