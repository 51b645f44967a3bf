#include "runtime/quad_probe.h"

#include <algorithm>
#include <array>
#include <string>

#include "kernels/embedded_glsl.h"
#include "runtime/submission.h"
#include "vulkan/glsl.h"

namespace pumice::runtime {

DeviceProfile probed_profile(vulkan::Device& device) {
  DeviceProfile profile = device.profile();
  if (profile.fragment_layout != FragmentLayout::kWorthProbing) return profile;

  constexpr int kThreads = 32;
  constexpr const char* kLabel = "probe of the matrix layout";
  const vulkan::Pipeline probe(device, vulkan::compile_glsl(std::string(kernels::embedded_glsl("probe_quads.glsl"))),
                               {.subgroup_size = kThreads, .label = kLabel});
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
  const bool as_expected = std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes);
  profile.fragment_layout = as_expected ? FragmentLayout::kQuads : FragmentLayout::kOpaque;
  return profile;
}

}  // namespace pumice::runtime
