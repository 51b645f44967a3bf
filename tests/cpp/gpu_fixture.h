// What the tests of the Vulkan layer and of the tensor heap share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "base/error.h"
#include "runtime/gpu.h"
#include "vulkan/commands.h"

namespace pumice::test {

using Bytes = std::vector<std::byte>;

constexpr int64_t kMiB = int64_t{1} << 20;

// Differs for each seed, and has no short period that could hide a wrong offset.
inline Bytes noise(int64_t size, uint32_t seed) {
  Bytes bytes(size);
  uint32_t state = seed;
  for (std::byte& byte : bytes) {
    state = state * 1664525 + 1013904223;
    byte = static_cast<std::byte>(state >> 24);
  }
  return bytes;
}

// Matches a callable that throws an Error of this kind, with `text` in its message.
inline auto fails_with(Fault fault, const std::string& text) {
  return testing::Throws<Error>(testing::AllOf(testing::Property(&Error::fault, fault),
                                               testing::Property(&Error::what, testing::HasSubstr(text))));
}

// Submits what `record` records, between two full barriers, and waits.
template <typename Record>
void submit_and_wait(vulkan::Device& device, const Record& record) {
  vulkan::CommandPool pool(device);
  vulkan::CommandBuffer commands(pool);
  vulkan::Fence fence(device);
  commands.begin();
  commands.full_barrier();
  record(commands);
  commands.full_barrier();
  commands.end();
  device.submit(std::array<const vulkan::CommandBuffer*, 1>{&commands}, fence);
  fence.wait();
}

class GpuFixture : public testing::Test {
 protected:
  runtime::Gpu& gpu = *runtime::Gpu::shared(0);
  vulkan::Device& device = gpu.device();
};

struct TemporaryDirectory {
  TemporaryDirectory() { std::filesystem::create_directory(path); }
  ~TemporaryDirectory() { std::filesystem::remove_all(path); }

  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("pumice-test-" + std::to_string(std::random_device()()));
};

}  // namespace pumice::test
