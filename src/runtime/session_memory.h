// What one ORT session holds on the device, within its memory limit: weights, frames, and its inputs and outputs.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "base/options.h"
#include "runtime/execution/frame.h"
#include "runtime/execution/weight_store.h"
#include "runtime/gpu.h"
#include "runtime/memory/budget.h"

namespace pumice::runtime {

// Thread-safe.
class SessionMemory {
 public:
  // `profile` is the one that the session's programs are compiled for.
  SessionMemory(std::shared_ptr<Gpu> gpu, DeviceProfile profile, const Options& options);
  ~SessionMemory();

  Gpu& gpu() { return *gpu_; }
  const std::shared_ptr<Gpu>& shared_gpu() const { return gpu_; }
  const Options& options() const { return options_; }
  Budget& budget() { return budget_; }
  WeightStore& weights() { return weights_; }
  const DeviceProfile& profile() const { return profile_; }
  ShaderArchive& shader_archive() { return shader_archive_; }
  ShaderTable new_shader_table() { return {gpu_->pipelines(), options_.cache_dir, shader_archive_}; }

  // Memory for an input or an output. The GPU's heap frees it.
  Handle allocate(int64_t bytes);

  // Call it when ORT has uploaded the session's initializers. It waits for those uploads, and gives back most of the
  // staging memory. Later calls do nothing.
  void finish_opening();

  // The frame goes back to the pool when this is destroyed.
  class BorrowedFrame {
   public:
    BorrowedFrame(SessionMemory& owner, std::list<Frame> frame) : owner_(owner), frame_(std::move(frame)) {}
    BorrowedFrame(const BorrowedFrame&) = delete;
    BorrowedFrame& operator=(const BorrowedFrame&) = delete;
    ~BorrowedFrame();

    Frame& operator*() const { return frame_.front(); }
    Frame* operator->() const { return &frame_.front(); }

   private:
    SessionMemory& owner_;
    mutable std::list<Frame> frame_;  // A list of one, which can be spliced back without allocating.
  };
  BorrowedFrame borrow_frame();

  // Frees the memory that no run is using: idle frames, and idle tensor buffers of its own.
  void drop_caches() noexcept;

 private:
  std::shared_ptr<Gpu> gpu_;
  DeviceProfile profile_;
  Options options_;
  Budget budget_;
  std::optional<BufferPool> own_tensors_;  // Used where the options rule out the pool that all sessions share.
  WeightStore weights_;
  ShaderArchive shader_archive_;
  std::atomic<bool> is_opening_ = true;
  std::mutex mutex_;
  std::list<Frame> idle_frames_;  // The latest first.
};

}  // namespace pumice::runtime
