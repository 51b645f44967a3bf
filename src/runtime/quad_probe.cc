#include "runtime/quad_probe.h"

#include <algorithm>
#include <array>
#include <string>

#include "kernels/shader_writer.h"
#include "runtime/submission.h"
#include "vulkan/glsl.h"

namespace pumice::runtime {

namespace {

enum class Operands : bool { kFloat16, kBfloat16 };

bool has_quad_layout(vulkan::Device& device, Operands operands) {
  constexpr int kThreads = 32;
  constexpr const char* kLabel = "probe of the matrix layout";
  const std::string source =
      kernels::fill("probe_quads.glsl", {{"bfloat16", operands == Operands::kBfloat16 ? "1" : "0"}});
  const vulkan::Pipeline probe(device, vulkan::compile_glsl(source), {.subgroup_size = kThreads, .label = kLabel});
  const vulkan::Buffer surprises(device, kThreads * sizeof(uint32_t), vulkan::Memory::kHost, kLabel);
  const std::span bytes(surprises.mapped(), kThreads * sizeof(uint32_t));
  std::ranges::fill(bytes, std::byte{1});

  const std::array address{surprises.address()};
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

DeviceProfile probed_profile(vulkan::Device& device) {
  DeviceProfile profile = device.profile();
  if (profile.fragment_layout != FragmentLayout::kWorthProbing) return profile;
  profile.fragment_layout =
      has_quad_layout(device, Operands::kFloat16) ? FragmentLayout::kQuads : FragmentLayout::kOpaque;
  profile.fast_bfloat16 = profile.fast_bfloat16 && has_quad_layout(device, Operands::kBfloat16);
  return profile;
}

}  // namespace pumice::runtime
