#include "runtime/memory/uploader.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "vulkan/submission.h"

namespace pumice::runtime {
namespace {

constexpr int64_t kSlotBytes = int64_t{8} << 20;
constexpr int64_t kCopyAlignment = 64;  // Copies are faster from the start of a cache line.

}  // namespace

struct Uploader::Slot {
  explicit Slot(vulkan::Device& device)
      : staging(device, kSlotBytes, vulkan::Memory::kHost, "staging for weights"), submission(device) {}

  vulkan::Buffer staging;
  vulkan::Submission submission;
};

Uploader::Uploader(Gpu& gpu) : device_(gpu.device()) {}

Uploader::~Uploader() = default;

void Uploader::upload(vulkan::Region to, std::span<const std::byte> from) {
  ensure(std::ssize(from) <= to.bytes, "an upload fits its destination");
  if (!from.empty() && to.buffer->is_copied_in_place()) {
    parallel_copy(to.buffer->mapped() + to.offset, from.data(), from.size());
    return;
  }
  while (!from.empty()) {
    Slot& slot = open_slot();
    const int64_t bytes = std::min<int64_t>(std::ssize(from), kSlotBytes - filled_);
    parallel_copy(slot.staging.mapped() + filled_, from.data(), bytes);
    slot.submission.commands.copy({to.buffer, to.offset, bytes}, {&slot.staging, filled_, bytes});
    filled_ += round_up(bytes, kCopyAlignment);
    if (filled_ == kSlotBytes) submit_slot();
    from = from.subspan(bytes);
    to.offset += bytes;
  }
}

void Uploader::finish() {
  if (filled_ > 0) submit_slot();
  for (const auto& slot : slots_) {
    if (slot) slot->submission.fence.wait();
  }
}

Uploader::Slot& Uploader::open_slot() {
  if (!slots_[0]) slots_[0] = std::make_unique<Slot>(device_);
  Slot& slot = *slots_[0];
  if (filled_ == 0) {
    slot.submission.fence.wait();
    slot.submission.commands.begin();
    slot.submission.commands.full_barrier();  // The destinations may have been in use before.
  }
  return slot;
}

void Uploader::submit_slot() {
  filled_ = 0;
  slots_[0]->submission.submit();
  std::swap(slots_[0], slots_[1]);
}

}  // namespace pumice::runtime
