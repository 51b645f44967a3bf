#include "vulkan/query/mma_probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/embedded_glsl.h"
#include "vulkan/glsl.h"
#include "vulkan/submission.h"

namespace pumice::vulkan {

namespace {

enum class Operands : bool { kFloat16, kBfloat16 };

bool has_mma_layout(Device& device, Operands operands) {
  constexpr int kThreads = 32;
  constexpr const char* kLabel = "probe of the matrix layout";
  const std::string source = fmt::format("#version 460\n#define BFLOAT16 {:d}\n{}", operands == Operands::kBfloat16,
                                         embedded_glsl("vulkan/query/mma_probe.glsl"));
  const Pipeline probe(device, compile_glsl(source), {.subgroup_size = kThreads, .label = kLabel});
  const Buffer mismatches(device, kThreads * sizeof(uint32_t), Memory::kHost, kLabel);
  const std::span bytes(mismatches.mapped(), kThreads * sizeof(uint32_t));
  std::ranges::fill(bytes, std::byte{1});

  const std::array address{mismatches.address()};
  Submission submission(device);
  submission.commands.begin();
  submission.commands.begin_label(kLabel);
  submission.commands.dispatch(probe, std::as_bytes(std::span(address)), 1, 1);
  submission.commands.end_label();
  submission.submit();
  submission.fence.wait();
  return std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes);
}

}  // namespace

DeviceProfile probed_profile(Device& device) {
  DeviceProfile profile = device.profile();
  if (profile.fragment_layout != FragmentLayout::kWorthProbing) return profile;
  profile.fragment_layout = has_mma_layout(device, Operands::kFloat16) ? FragmentLayout::kMma : FragmentLayout::kOpaque;
  profile.fast_bfloat16 = profile.fast_bfloat16 && has_mma_layout(device, Operands::kBfloat16);
  return profile;
}

}  // namespace pumice::vulkan
