#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "base/parallel.h"
#include "base/stats.h"
#include "gpu_fixture.h"
#include "hardware/architecture.h"
#include "hardware/restrictions.h"
#include "vulkan/glsl.h"
#include "vulkan/guard_bytes.h"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace pumice::test {
namespace {

using vulkan::Buffer;
using vulkan::CommandBuffer;
using vulkan::Memory;
using vulkan::Pipeline;
using Vulkan = GpuFixture;

constexpr const char* kAddIndex = R"(#version 460
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 32) in;
layout(buffer_reference) buffer Words { uint at[]; };
layout(push_constant) uniform Arguments { Words words; };
void main() {
  const uint index = gl_WorkGroupID.y * gl_NumWorkGroups.x * 32 + gl_GlobalInvocationID.x;
  words.at[index] += index;
})";

// Multiplies a matrix of twos by a matrix of threes. Its shape and the subgroup size are defined in front of it.
constexpr const char* kMultiplyMatrices = R"(
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#pragma use_vulkan_memory_model
layout(local_size_x = LANES) in;
layout(buffer_reference) buffer Floats { float at[]; };
layout(push_constant) uniform Arguments { Floats result; };
#define A coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define B coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define C coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
void main() {
  coopMatStore(coopMatMulAdd(A(2), B(3), C(0)), result.at, 0, N, gl_CooperativeMatrixLayoutRowMajor);
})";

template <typename T>
std::vector<T> contents(const Buffer& buffer) {
  std::vector<T> values(buffer.size() / sizeof(T));
  std::memcpy(values.data(), buffer.mapped(), buffer.size());
  return values;
}

void dispatch_on(CommandBuffer& commands, const Pipeline& pipeline, const Buffer& buffer, uint32_t x, uint32_t y) {
  const std::array address = {buffer.address()};
  commands.dispatch(pipeline, std::as_bytes(std::span(address)), x, y);
}

TEST_F(Vulkan, DescribesItsAdapter) {
  const vulkan::Adapter& adapter = device.adapter();
  EXPECT_EQ(vulkan::why_no_adapter(), "");
  EXPECT_NE(adapter.profile.name, "");
  EXPECT_GT(adapter.memory_bytes, 0);
  EXPECT_GE(adapter.profile.max_threads, 128);
  EXPECT_GE(adapter.profile.shared_bytes, 16384);
  EXPECT_LE(adapter.profile.push_constant_bytes, 256);
  EXPECT_EQ(runtime::Gpu::shared(0).get(), &gpu);
  EXPECT_THAT([] { runtime::Gpu::shared(99); }, fails_with(Fault::kInvalidArgument, "no GPU 99"));
}

TEST_F(Vulkan, NarrowingRemovesWhatBuildsOnACapability) {
  const DeviceProfile rich{.float16 = true,
                           .float16_arithmetic = true,
                           .storage16 = true,
                           .subgroup_size = 32,
                           .matrix = MatrixShape{16, 16, 16},
                           .max_threads = 1024};
  EXPECT_TRUE(restricted(rich, "").matrix);
  for (const char* restriction : {"no_matrix", "no_float16", "no_float16_arithmetic", "no_storage16", "no_subgroups"}) {
    EXPECT_FALSE(restricted(rich, restriction).matrix) << restriction;
  }
  EXPECT_EQ(restricted(rich, "no_matrix,minimum_limits").max_threads, 128);
  EXPECT_EQ(restricted(rich, "architecture=hopper").architecture, &hopper_architecture());
  EXPECT_THAT([&] { restricted(rich, "architecture=z80"); }, fails_with(Fault::kInvalidArgument, "generic, hopper"));
  EXPECT_THAT([&] { restricted(rich, "no_fun"); }, fails_with(Fault::kInvalidArgument, "no_matrix"));
}

TEST_F(Vulkan, OpensANarrowedDevice) {
  vulkan::Adapter adapter = device.adapter();
  adapter.profile = restricted(adapter.profile, "no_subgroups,no_storage16,minimum_limits");
  runtime::Gpu lesser(adapter);
  EXPECT_NE(lesser.pipelines().get(kAddIndex, {}, std::nullopt), nullptr);
}

TEST_F(Vulkan, BuffersAreAlignedAndCounted) {
  const int64_t device_bytes = stats().device_bytes;
  const int64_t staging_bytes = stats().staging_bytes;
  {
    Buffer first(device, 3, Memory::kDevice);
    const Buffer second(device, 5, Memory::kHost);
    EXPECT_EQ(first.address() % 256, 0);
    EXPECT_EQ(second.address() % 256, 0);
    EXPECT_EQ(first.mapped() != nullptr, vulkan::guard_bytes() > 0);
    EXPECT_NE(second.mapped(), nullptr);
    first = Buffer(device, 7, Memory::kDevice);
    EXPECT_EQ(stats().device_bytes, device_bytes + 7);
    EXPECT_EQ(stats().staging_bytes, staging_bytes + 5);
  }
  EXPECT_EQ(stats().device_bytes, device_bytes);
  EXPECT_EQ(stats().staging_bytes, staging_bytes);
  EXPECT_THAT([&] { Buffer(device, int64_t{1} << 44, Memory::kDevice); }, fails_with(Fault::kOutOfMemory, "16777216"));
}

TEST_F(Vulkan, WritesFillsAndCopies) {
  Bytes expected = noise(150'000, 1);  // More than one vkCmdUpdateBuffer takes.
  const int64_t size = std::ssize(expected);
  const Buffer on_device(device, size, Memory::kDevice);
  const Buffer on_host(device, size, Memory::kHost);
  submit_and_wait(device, [&](CommandBuffer& commands) {
    commands.write({&on_device, 0, size}, expected);
    commands.full_barrier();
    commands.fill_zero({&on_device, 8, 16});
    commands.full_barrier();
    commands.copy({&on_host, 0, size}, {&on_device, 0, size});
    commands.copy({}, {});
    EXPECT_THAT([&] { commands.fill_zero({&on_host, 4, size}); }, fails_with(Fault::kInternal, "inside its buffer"));
  });
  std::fill_n(expected.begin() + 8, 16, std::byte{0});
  EXPECT_TRUE(contents<std::byte>(on_host) == expected);
}

TEST_F(Vulkan, ReplaysARecording) {
  const Pipeline pipeline(device, vulkan::compile_glsl(kAddIndex), {});
  const Buffer words(device, 6 * 32 * sizeof(uint32_t), Memory::kHost);
  std::memset(words.mapped(), 0, words.size());
  vulkan::CommandPool pool(device);
  CommandBuffer commands(pool);
  commands.begin();
  dispatch_on(commands, pipeline, words, 1, 1);  // Abandoned by the next line.
  commands.begin();
  dispatch_on(commands, pipeline, words, 2, 3);
  commands.compute_barrier();
  dispatch_on(commands, pipeline, words, 3, 2);
  commands.full_barrier();
  commands.end();

  const int64_t submits = stats().submits;
  const int64_t waits = stats().waits;
  vulkan::Fence fence(device);
  for (int run = 0; run < 2; ++run) {
    device.submit(std::array<const CommandBuffer*, 1>{&commands}, fence);
    fence.wait();
  }
  fence.wait();
  EXPECT_EQ(stats().submits, submits + 2);
  EXPECT_EQ(stats().waits, waits + 2);
  const auto values = contents<uint32_t>(words);
  for (uint32_t i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], 4 * i);
}

TEST_F(Vulkan, MultipliesOnTheMatrixUnitsThatItPromises) {
  const DeviceProfile& profile = device.profile();
  if (!profile.matrix) GTEST_SKIP() << "no matrix units";
  const auto [rows, columns, depth] = *profile.matrix;
  const std::string glsl = fmt::format("#version 460\n#define LANES {}\n#define M {}\n#define N {}\n#define K {}\n{}",
                                       profile.subgroup_size, rows, columns, depth, kMultiplyMatrices);
  const Pipeline pipeline(device, vulkan::compile_glsl(glsl), {profile.subgroup_size});
  const Buffer result(device, rows * columns * sizeof(float), Memory::kHost);
  submit_and_wait(device, [&](CommandBuffer& commands) { dispatch_on(commands, pipeline, result, 1, 1); });
  EXPECT_THAT(contents<float>(result), testing::Each(6.0F * depth));
}

TEST_F(Vulkan, TimesItsWork) {
  const Buffer buffer(device, kMiB, Memory::kDevice);
  vulkan::Timestamps timestamps(device, 3);
  submit_and_wait(device, [&](CommandBuffer& commands) {
    commands.reset(timestamps);
    commands.timestamp(timestamps, 0);
    commands.fill_zero({&buffer, 0, kMiB});
    commands.timestamp(timestamps, 1);
  });
  EXPECT_THAT(timestamps.microseconds(), testing::ElementsAre(0, testing::Gt(0), testing::IsNan()));
}

TEST(Glsl, QuotesTheLineThatIsWrong) {
  EXPECT_THAT([] { vulkan::compile_glsl("#version 460\nvoid main() {\n  int x = missing;\n}\n"); },
              fails_with(Fault::kInternal, "0:3: |   int x = missing;"));
  EXPECT_THAT([] { vulkan::compile_glsl("#version 460\n"); }, fails_with(Fault::kInternal, "entry point"));
}

#ifndef _WIN32
TEST_F(Vulkan, RefusesAForkedChild) {
  parallel_for(2, [](size_t) {});
  const pid_t child = fork();
  if (child == 0) {
    parallel_for(100, [](size_t) {});  // Must not wait for the parent's threads.
    const auto use_gpu = [&] { Buffer(device, 1, Memory::kDevice); };
    _exit(testing::Value(use_gpu, fails_with(Fault::kDevice, "Spawn")) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

}  // namespace
}  // namespace pumice::test
