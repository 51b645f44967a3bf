// What Pumice makes of the things that drivers report, with no driver.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "vulkan/adapter.h"
#include "vulkan/query/capabilities.h"
#include "vulkan/query/rounding_mode.h"
#include "vulkan/spills.h"

namespace pumice::vulkan {
namespace {

using testing::ElementsAre;

int64_t spills_of(std::initializer_list<std::pair<std::string_view, uint64_t>> reported) {
  std::vector<VkPipelineExecutableStatisticKHR> statistics;
  for (const auto& [name, value] : reported) {
    auto& statistic = statistics.emplace_back(VkPipelineExecutableStatisticKHR{
        .format = VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR, .value = {.u64 = value}});
    std::ranges::copy(name, statistic.name);
  }
  return spills_in(statistics);
}

TEST(Spills, AreFoundUnderEachDriversName) {
  EXPECT_EQ(spills_of({{"Spilled SGPRs", 9}, {"Spilled VGPRs", 0}}), 0);
  EXPECT_EQ(spills_of({{"Scratch Memory Size", 4096}, {"Spills", 12}}), 12);
  EXPECT_EQ(spills_of({{"Local Memory Size", (uint64_t{16} << 32) + 240}}), 240);
  EXPECT_EQ(spills_of({{"Local Memory Size", 16}}), 0);
  EXPECT_EQ(spills_of({{"Instructions", 100}}), 0);
}

TEST(RoundingMode, OtherWidthsFollowOnlyAShaderThatAsksForIt) {
  constexpr uint32_t kMode = 4 << 16 | 16;  // OpExecutionMode
  constexpr uint32_t kRte = 4462;
  constexpr uint32_t kSignedZeroInfNanPreserve = 4461;
  const std::vector<uint32_t> widths{64};
  const std::vector<uint32_t> plain{0, 0, 0, 0, 0, kMode, 7, kSignedZeroInfNanPreserve, 32};
  EXPECT_EQ(with_rounding_for(widths, plain), plain);
  EXPECT_THAT(with_rounding_for(widths, std::vector<uint32_t>{0, 0, 0, 0, 0, kMode, 7, kRte, 16}),
              ElementsAre(0, 0, 0, 0, 0, kMode, 7, kRte, 64, kMode, 7, kRte, 16));
}

TEST(Adapters, AGpuIsListedOnceWithItsNativeDriver) {
  const auto adapter = [](const char* driver, uint8_t luid, bool is_layered) {
    return Adapter{.driver = driver, .luid = std::array<uint8_t, 8>{luid}, .is_layered = is_layered};
  };
  const auto driver = [](const char* name) { return testing::Field(&Adapter::driver, name); };
  EXPECT_THAT(distinct_and_fastest_first({adapter("dozen", 1, true), adapter("native", 1, false),
                                          adapter("only dozen", 2, true), Adapter{.driver = "no id"}}),
              ElementsAre(driver("native"), driver("no id"), driver("only dozen")));
}

TEST(Queues, AComputeOnlyFamilyMustHaveAClock) {
  std::vector<VkQueueFamilyProperties> families{
      {.queueFlags = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT, .timestampValidBits = 64},
      {.queueFlags = VK_QUEUE_TRANSFER_BIT, .timestampValidBits = 64},
      {.queueFlags = VK_QUEUE_COMPUTE_BIT}};
  EXPECT_EQ(compute_only_family(families), std::nullopt);
  families.push_back({.queueFlags = VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, .timestampValidBits = 36});
  EXPECT_EQ(compute_only_family(families), 3U);
}

TEST(Queues, ATransferOnlyFamilyDoesNothingElse) {
  std::vector<VkQueueFamilyProperties> families{{.queueFlags = VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT},
                                                {.queueFlags = VK_QUEUE_VIDEO_DECODE_BIT_KHR | VK_QUEUE_TRANSFER_BIT},
                                                {.queueFlags = VK_QUEUE_SPARSE_BINDING_BIT}};
  EXPECT_EQ(transfer_only_family(families), std::nullopt);
  families.push_back({.queueFlags = VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT});
  EXPECT_EQ(transfer_only_family(families), 3U);
}

}  // namespace
}  // namespace pumice::vulkan
