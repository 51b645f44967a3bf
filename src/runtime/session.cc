#include "runtime/session.h"

#include "runtime/executable.h"

namespace pumice::runtime {

std::shared_ptr<Session> open_session(std::shared_ptr<Gpu> gpu, const Options& options) {
  return std::make_shared<Session>(std::move(gpu), options);
}

Session::Session(std::shared_ptr<Gpu> gpu, const Options& options)
    : gpu_(std::move(gpu)),
      options_(options),
      profile_(gpu_->profile()),
      budget_(gpu_->device(), options.memory_limit),
      constants_(*this) {
  if (!options.matrix_units) profile_.matrix.reset();
}

Session::~Session() { gpu_->heap().trim(); }

Session::BorrowedFrame Session::borrow_frame() {
  const auto give_back = [this](Frame* frame) {
    frame->transfers().abandon();
    const std::scoped_lock lock(mutex_);
    idle_frames_.emplace_back(frame);
  };
  const std::scoped_lock lock(mutex_);
  if (idle_frames_.empty()) idle_frames_.push_back(std::make_unique<Frame>(*gpu_, budget_));
  BorrowedFrame frame(idle_frames_.back().release(), give_back);
  idle_frames_.pop_back();
  return frame;
}

}  // namespace pumice::runtime
