// What the partitions of one ORT session share: options, weights on the device, and working memory.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/options.h"
#include "engine/constant_store.h"
#include "engine/program_cache.h"
#include "runtime/execution/frame.h"
#include "runtime/memory/budget.h"

namespace pumice::runtime {

// Thread-safe.
class Session {
 public:
  using Logger = std::function<void(const std::string& warning)>;

  Session(std::shared_ptr<Gpu> gpu, const Options& options, Logger logger = {});
  ~Session();

  Gpu& gpu() { return *gpu_; }
  const std::shared_ptr<Gpu>& shared_gpu() const { return gpu_; }
  const Options& options() const { return options_; }
  // The device's, less what the options turn off.
  const DeviceProfile& profile() const { return profile_; }
  Budget& budget() { return budget_; }
  ConstantStore& constants() { return constants_; }
  ProgramCache& programs() { return programs_; }

  // Tells the user, through the ORT session's log.
  void warn(const std::string& message) const;

  // Memory for one of its tensors, which the heap frees.
  Handle allocate(int64_t bytes);

  // Waits for the uploads, and gives back most of the staging. Later calls do nothing.
  void finish_opening();

  // It goes back to the pool when the borrower lets go of it.
  class BorrowedFrame {
   public:
    BorrowedFrame(Session& session, std::list<Frame> frame) : session_(session), frame_(std::move(frame)) {}
    BorrowedFrame(const BorrowedFrame&) = delete;
    BorrowedFrame& operator=(const BorrowedFrame&) = delete;
    ~BorrowedFrame();

    Frame& operator*() const { return frame_.front(); }
    Frame* operator->() const { return &frame_.front(); }

   private:
    Session& session_;
    mutable std::list<Frame> frame_;
  };
  BorrowedFrame borrow_frame();

  // Frees the memory that no run is using: idle frames, and idle tensor buffers of its own.
  void drop_caches() noexcept;

 private:
  std::shared_ptr<Gpu> gpu_;
  Options options_;
  Logger logger_;  // May be empty.
  DeviceProfile profile_;
  Budget budget_;
  std::optional<BufferPool> own_tensors_;  // Where the options rule out the heap's pool.
  ConstantStore constants_;
  ProgramCache programs_;
  std::atomic<bool> is_opening_ = true;
  std::mutex mutex_;
  std::list<Frame> idle_frames_;  // The latest first.
};

}  // namespace pumice::runtime
