#include "ep/execution/runs.h"

#include <algorithm>
#include <utility>

#include "ep/execution/terminate_flag.h"

namespace pumice::ep {
namespace {

bool is_this_threads(const std::shared_ptr<Run>& run) { return run->caller == std::this_thread::get_id(); }

}  // namespace

void Runs::begin(const OrtRunOptions* options) {
  auto run = std::make_shared<Run>();
  run->caller = std::this_thread::get_id();
  run->terminate = terminate_flag_of(options);
  run->start = runtime::TensorHeap::clock();
  const std::scoped_lock lock(mutex_);
  std::erase_if(runs_, is_this_threads);
  runs_.push_back(std::move(run));
}

void Runs::end() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(runs_, is_this_threads);
}

std::shared_ptr<Run> Runs::current() const {
  const std::scoped_lock lock(mutex_);
  if (runs_.size() == 1) return runs_.front();
  const auto found = std::ranges::find_if(runs_, is_this_threads);
  return found != runs_.end() ? *found : nullptr;
}

}  // namespace pumice::ep
