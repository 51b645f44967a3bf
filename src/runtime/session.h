// What the partitions of one ORT session share: options, weights on the device, and working memory.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/options.h"
#include "runtime/budget.h"
#include "runtime/constant_store.h"
#include "runtime/frame.h"
#include "runtime/journal.h"

namespace pumice::runtime {

// Thread-safe.
class Session {
 public:
  Session(std::shared_ptr<Gpu> gpu, const Options& options);
  ~Session();

  Gpu& gpu() { return *gpu_; }
  const Options& options() const { return options_; }
  // The device's, less what the options turn off.
  const DeviceProfile& profile() const { return profile_; }
  Budget& budget() { return budget_; }
  ConstantStore& constants() { return constants_; }
  Journal& journal() { return journal_; }

  // It goes back to the pool when the borrower lets go of it.
  using BorrowedFrame = std::unique_ptr<Frame, std::function<void(Frame*)>>;
  BorrowedFrame borrow_frame();

 private:
  std::shared_ptr<Gpu> gpu_;
  Options options_;
  DeviceProfile profile_;
  Budget budget_;
  ConstantStore constants_;
  Journal journal_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace pumice::runtime
