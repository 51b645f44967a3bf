#include "runtime/memory/uploader.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "vulkan/submission.h"

namespace pumice::runtime {
namespace {

constexpr int64_t kLaneBytes = int64_t{8} << 20;
constexpr int64_t kCopyAlignment = 64;  // Copies are faster from the start of a cache line.

}  // namespace

struct Uploader::Lane {
  explicit Lane(vulkan::Device& device)
      : staging(device, kLaneBytes, vulkan::Memory::kHost, "staging for weights"), submission(device) {}

  vulkan::Buffer staging;
  vulkan::Submission submission;
};

Uploader::Uploader(Gpu& gpu) : device_(gpu.device()) {}

Uploader::~Uploader() = default;

void Uploader::upload(vulkan::Region to, std::span<const std::byte> from) {
  ensure(std::ssize(from) <= to.bytes, "an upload fits its destination");
  while (!from.empty()) {
    Lane& lane = open_lane();
    const int64_t bytes = std::min<int64_t>(std::ssize(from), kLaneBytes - filled_);
    parallel_copy(lane.staging.mapped() + filled_, from.data(), bytes);
    lane.submission.commands.copy({to.buffer, to.offset, bytes}, {&lane.staging, filled_, bytes});
    filled_ += round_up(bytes, kCopyAlignment);
    if (filled_ == kLaneBytes) submit_lane();
    from = from.subspan(bytes);
    to.offset += bytes;
  }
}

void Uploader::finish() {
  if (filled_ > 0) submit_lane();
  for (const auto& lane : lanes_) {
    if (lane) lane->submission.fence.wait();
  }
}

Uploader::Lane& Uploader::open_lane() {
  if (!lanes_[0]) lanes_[0] = std::make_unique<Lane>(device_);
  Lane& lane = *lanes_[0];
  if (filled_ == 0) {
    lane.submission.fence.wait();
    lane.submission.commands.begin();
    lane.submission.commands.full_barrier();  // The destinations may have been in use before.
  }
  return lane;
}

void Uploader::submit_lane() {
  filled_ = 0;
  lanes_[0]->submission.submit();
  std::swap(lanes_[0], lanes_[1]);
}

}  // namespace pumice::runtime
