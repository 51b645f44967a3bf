#include "engine/session.h"

#include <utility>

namespace pumice::runtime {
namespace {

// Enough for the transfers of most runs.
constexpr int64_t kStagingKeptAfterOpening = int64_t{16} << 20;

}  // namespace

Session::Session(std::shared_ptr<Gpu> gpu, const Options& options, Logger logger)
    : gpu_(std::move(gpu)),
      options_(options),
      logger_(std::move(logger)),
      profile_(gpu_->profile()),
      budget_(gpu_->device(), options.memory_limit,
              [this] {
                gpu_->heap().finish_uploads();  // They hold on to their tensors.
                drop_caches();
              }),
      constants_(*this) {
  if (!options.matrix_units) {
    profile_.matrix.reset();
    profile_.int8_matrix.reset();
    profile_.int8_dot_product = false;
  }
  if (options.memory_limit || !options.pool_tensors) {
    own_tensors_.emplace([this](int64_t bytes) { return budget_.allocate(bytes, "inputs and outputs"); },
                         options.pool_tensors ? gpu_->heap().max_idle_tensor_bytes() : 0, BufferPool::Fit::kExact);
  }
  gpu_->add_session(*this);
}

Session::~Session() {
  gpu_->remove_session(*this);
  gpu_->heap().trim();
}

void Session::warn(const std::string& message) const {
  if (logger_) logger_(message);
}

Handle Session::allocate(int64_t bytes) {
  TensorHeap& heap = gpu_->heap();
  const Handle handle = heap.allocate(bytes, own_tensors_ ? &*own_tensors_ : nullptr);
  // What ORT allocates this early is an initializer that runs may override. It would wait in staging for the first.
  if (is_opening_.load(std::memory_order_relaxed) && bytes > kSmallHostCopyBytes) heap.keep_off_host(handle);
  return handle;
}

void Session::finish_opening() {
  if (is_opening_.exchange(false)) gpu_->heap().trim_staging(kStagingKeptAfterOpening);
}

Session::BorrowedFrame Session::borrow_frame() {
  // A frame travels as a list of one, since splicing cannot fail.
  std::list<Frame> frame;
  if (const std::scoped_lock lock(mutex_); !idle_frames_.empty())
    frame.splice(frame.end(), idle_frames_, idle_frames_.begin());
  if (frame.empty()) frame.emplace_back(*gpu_, budget_, options_);
  return {*this, std::move(frame)};
}

Session::BorrowedFrame::~BorrowedFrame() {
  frame_.front().transfers().abandon();
  const std::scoped_lock lock(session_.mutex_);
  session_.idle_frames_.splice(session_.idle_frames_.begin(), frame_);
}

void Session::drop_caches() noexcept {
  if (own_tensors_) own_tensors_->trim();
  const std::scoped_lock lock(mutex_);
  idle_frames_.clear();
}

}  // namespace pumice::runtime
