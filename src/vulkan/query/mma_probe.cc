#include "vulkan/query/mma_probe.h"

#include <fmt/format.h>

#include <array>
#include <cstring>
#include <optional>
#include <string>

#include "base/embedded_glsl.h"
#include "hardware/mma_layout.h"
#include "vulkan/glsl.h"
#include "vulkan/submission.h"

namespace pumice::vulkan {

namespace {

using enum MatrixAxis;

// Of one matrix in all lanes together. That is a matrix of 16 x 16, four times over.
constexpr int kMostElements = 1024;

struct Report {
  int32_t elements = 0;  // Of each lane.
  std::array<int32_t, kMostElements> values{};

  std::span<const int32_t> of_lanes(int lanes) const {
    const bool is_whole = elements >= 0 && elements <= kMostElements / lanes;
    return std::span(values).first(is_whole ? static_cast<size_t>(elements) * lanes : 0);
  }
};

struct Reports {
  Report left, right, sums, product;
};

enum class Operands : bool { kFloat16, kBfloat16 };

Reports run_probe(Device& device, const MatrixShape& shape, int lanes, Operands operands) {
  constexpr const char* kLabel = "probe of the matrix layout";
  const std::string source = fmt::format(
      "#version 460\n#define M {}\n#define N {}\n#define K {}\n#define LANES {}\n#define MOST_ELEMENTS {}\n"
      "#define BFLOAT16 {:d}\n{}",
      shape.m, shape.n, shape.k, lanes, kMostElements, operands == Operands::kBfloat16,
      embedded_glsl("vulkan/query/mma_probe.glsl"));
  const Pipeline probe(device, compile_glsl(source), {.subgroup_size = lanes, .label = kLabel});
  const Buffer buffer(device, sizeof(Reports), Memory::kHost, kLabel);
  Reports reports;
  std::memcpy(buffer.mapped(), &reports, sizeof(reports));

  const std::array address{buffer.address()};
  Submission submission(device);
  submission.commands.begin();
  submission.commands.begin_label(kLabel);
  submission.commands.dispatch(probe, std::as_bytes(std::span(address)), 1, 1);
  submission.commands.end_label();
  submission.submit();
  submission.fence.wait();
  std::memcpy(&reports, buffer.mapped(), sizeof(reports));
  return reports;
}

// Whether each sum is what its position promises, for the operands that the shader builds.
bool is_right_product(std::span<const int32_t> product, std::span<const int32_t> positions, const MatrixShape& shape) {
  return std::ranges::equal(product, positions, {}, {}, [&](int position) {
    const int row = position / shape.n;
    const int column = position % shape.n;
    int sum = position;
    for (int k = 0; k < shape.k; ++k) sum += (row * shape.k + k) % 61 * ((k * shape.n + column) % 59);
    return sum;
  });
}

std::optional<MmaLayout> probe_layout(Device& device, Operands operands) {
  const MatrixShape shape = device.profile().matrix.value();
  const int lanes = device.profile().subgroup_size;
  const Reports reports = run_probe(device, shape, lanes, operands);
  const auto left = infer_layout(reports.left.of_lanes(lanes), lanes, kM, kK, shape.k);
  const auto right = infer_layout(reports.right.of_lanes(lanes), lanes, kK, kN, shape.n);
  const auto sums = infer_layout(reports.sums.of_lanes(lanes), lanes, kM, kN, shape.n);
  if (!left || !right || !sums) return std::nullopt;
  const MmaLayout layout{*left, *right, *sums};
  const bool holds = is_consistent(layout) && shape_of(layout) == shape &&
                     is_right_product(reports.product.of_lanes(lanes), reports.sums.of_lanes(lanes), shape);
  return holds ? std::optional(layout) : std::nullopt;
}

}  // namespace

DeviceProfile probed_profile(Device& device) {
  DeviceProfile profile = device.profile();
  if (!profile.awaits_probe) return profile;
  profile.awaits_probe = false;
  profile.mma_layout = probe_layout(device, Operands::kFloat16);
  profile.fast_bfloat16 =
      profile.fast_bfloat16 && profile.mma_layout && probe_layout(device, Operands::kBfloat16) == profile.mma_layout;
  return profile;
}

}  // namespace pumice::vulkan
