#include "runtime/session_memory.h"

#include <utility>

namespace pumice::runtime {
namespace {

// Enough for the transfers of most runs. With the frames' small buffers, it stays within the 16 MiB that are promised.
constexpr int64_t kStagingKeptAfterOpening = int64_t{15} << 20;

}  // namespace

SessionMemory::SessionMemory(std::shared_ptr<Gpu> gpu, DeviceProfile profile, const Options& options)
    : gpu_(std::move(gpu)),
      profile_(std::move(profile)),
      options_(options),
      budget_(gpu_->device(), options.memory_limit,
              [this] {
                gpu_->copy_queue().drain();  // An upload in flight keeps its tensor's memory in use.
                drop_caches();
              }),
      weights_(*this) {
  if (options.memory_limit || !options.pool_tensors) {
    own_tensors_.emplace(
        [this](int64_t bytes) { return budget_.allocate(bytes, "inputs and outputs", vulkan::Memory::kExchanged); },
        options.pool_tensors ? gpu_->heap().max_idle_tensor_bytes() : 0, BufferPool::Fit::kExact);
  }
  gpu_->add_session(*this);
}

SessionMemory::~SessionMemory() {
  gpu_->remove_session(*this);
  gpu_->heap().trim();
}

Handle SessionMemory::allocate(int64_t bytes) {
  TensorHeap& heap = gpu_->heap();
  const Handle handle = heap.allocate(bytes, own_tensors_ ? &*own_tensors_ : nullptr);
  // While the session opens, ORT allocates only the initializers that a run may override. Their uploads go to the
  // device at once, since they would otherwise hold staging memory until the first run.
  if (is_opening_.load(std::memory_order_relaxed) && bytes > kSmallHostCopyBytes) heap.keep_off_host(handle);
  return handle;
}

void SessionMemory::finish_opening() {
  if (is_opening_.exchange(false)) gpu_->copy_queue().trim(kStagingKeptAfterOpening);
}

SessionMemory::BorrowedFrame SessionMemory::borrow_frame() {
  std::list<Frame> frame;
  if (const std::scoped_lock lock(mutex_); !idle_frames_.empty())
    frame.splice(frame.end(), idle_frames_, idle_frames_.begin());
  if (frame.empty()) frame.emplace_back(*gpu_, budget_, profile_, options_);
  return {*this, std::move(frame)};
}

SessionMemory::BorrowedFrame::~BorrowedFrame() {
  frame_.front().transfers().abandon();
  const std::scoped_lock lock(owner_.mutex_);
  owner_.idle_frames_.splice(owner_.idle_frames_.begin(), frame_);
}

void SessionMemory::drop_caches() noexcept {
  if (own_tensors_) own_tensors_->trim();
  const std::scoped_lock lock(mutex_);
  idle_frames_.clear();
}

}  // namespace pumice::runtime
