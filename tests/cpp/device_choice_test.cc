#include "engine/device_choice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "base/error.h"

namespace pumice::engine {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using vulkan::Adapter;
using enum Adapter::Kind;
using enum Preference;

std::vector<Adapter> machine(std::initializer_list<Adapter::Kind> kinds) {
  std::vector<Adapter> adapters;
  for (const Adapter::Kind kind : kinds) adapters.push_back({.profile = {.name = "Card"}, .kind = kind});
  return adapters;
}

TEST(DeviceChoice, FollowsThePreference) {
  const auto laptop = machine({kDiscrete, kIntegrated, kSoftware});
  EXPECT_EQ(choose_device({}, laptop), 0U);
  EXPECT_EQ(choose_device({.preference = kHighPerformance}, laptop), 0U);
  EXPECT_EQ(choose_device({.preference = kMinimumPower}, laptop), 1U);
  EXPECT_EQ(choose_device({.preference = kMinimumPower}, machine({kDiscrete, kSoftware})), 0U);
}

TEST(DeviceChoice, AnIdOverridesTheRest) {
  EXPECT_EQ(
      choose_device({.id = 1, .preference = kHighPerformance, .hardware_only = true}, machine({kDiscrete, kSoftware})),
      1U);
}

TEST(DeviceChoice, NoMatchListsTheDevices) {
  const auto lists_them = ThrowsMessage<Error>(HasSubstr("0: Card (software)"));
  EXPECT_THAT([] { choose_device({.id = 1}, machine({kSoftware})); }, lists_them);
  EXPECT_THAT([] { choose_device({.hardware_only = true}, machine({kSoftware})); }, lists_them);
}

TEST(DeviceChoice, DirectMlCountsInDxgisOrder) {
  auto laptop = machine({kDiscrete, kIntegrated, kSoftware});
  laptop[0].luid = {{7}};
  laptop[1].luid = {{5}};
  const std::vector<platform::DxgiAdapter> dxgi = {{"Built in", {5}}, {"Fast", {7}}, {"Basic Render Driver", {}}};
  EXPECT_EQ(find_dxgi_adapter(0, dxgi, laptop), 1U);
  EXPECT_EQ(find_dxgi_adapter(1, dxgi, laptop), 0U);
  const auto lists_them = ThrowsMessage<Error>(HasSubstr("1: Fast, 2: Basic Render Driver (no usable Vulkan driver)"));
  EXPECT_THAT([&] { find_dxgi_adapter(2, dxgi, laptop); }, lists_them);
  EXPECT_THAT([&] { find_dxgi_adapter(3, dxgi, laptop); }, lists_them);
}

TEST(DeviceChoice, ARequestMustAgreeWithThePick) {
  const auto adapters = machine({kDiscrete, kDiscrete, kIntegrated, kSoftware});
  EXPECT_NO_THROW(check_pick(3, {.id = 3}, adapters));
  EXPECT_NO_THROW(check_pick(1, {.id = 1, .preference = kHighPerformance, .hardware_only = true}, adapters));
  EXPECT_THROW(check_pick(0, {.id = 1}, adapters), Error);
  EXPECT_THROW(check_pick(0, {.id = 0, .preference = kMinimumPower}, adapters), Error);
  EXPECT_THROW(check_pick(2, {.id = 2, .preference = kHighPerformance}, adapters), Error);
  EXPECT_THROW(check_pick(3, {.id = 3, .hardware_only = true}, adapters), Error);
}

TEST(DeviceChoice, HalfPrecisionNeedsFloat16) {
  EXPECT_NO_THROW(check_capabilities({.half_precision = true}, {.float16 = true}));
  EXPECT_THROW(check_capabilities({.half_precision = true}, {}), Error);
}

}  // namespace
}  // namespace pumice::engine
