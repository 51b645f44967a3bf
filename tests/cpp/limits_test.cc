#include "base/lru_cache.h"
#include "engine/executable.h"
#include "engine/session.h"
#include "gpu_fixture.h"
#include "vulkan/guard_bytes.h"

namespace pumice::test {
namespace {

using Limits = GpuFixture;

TEST_F(Limits, AGraphOfTooManyNodesIsRefusedBeforeItIsLowered) {
  const auto open = [] {
    engine::Executable(std::make_shared<engine::Session>(runtime::Gpu::shared(0), DeviceProfile{}, Options{}),
                       {.nodes = std::vector<ops::Node>(250'001)});
  };
  EXPECT_THAT(open, fails_with(Fault::kUnsupported, "250001 nodes is above Pumice's limit of 250000"));
}

TEST_F(Limits, ACacheIsBoundedByCountAndByWeight) {
  LruCache<int, int> cache(3, 10);
  for (const int key : {1, 2, 3, 1, 4}) cache.insert(key, -key, 1);
  EXPECT_EQ(cache.find(2), nullptr);
  cache.insert(5, -5, 9);
  for (const int key : {1, 3}) EXPECT_EQ(cache.find(key), nullptr);
  for (const int key : {4, 5}) EXPECT_THAT(cache.find(key), testing::Pointee(-key));
}

TEST_F(Limits, AGuardNoticesAWriteBesideItsBuffer) {
  if (vulkan::guard_bytes() == 0) GTEST_SKIP() << "make test-guards runs this";
  const vulkan::Buffer buffer(device, 64, vulkan::Memory::kDevice, "victim");
  const auto wait = [&] { submit_and_wait(device, [](vulkan::CommandBuffer&) {}); };
  buffer.mapped()[64] = std::byte{0};
  EXPECT_THAT(wait, fails_with(Fault::kInternal, "past a buffer of 64 bytes (victim)"));
  buffer.mapped()[-1] = std::byte{0};
  EXPECT_THAT(wait, fails_with(Fault::kInternal, "before a buffer"));
  EXPECT_NO_THROW(wait());
}

}  // namespace
}  // namespace pumice::test
