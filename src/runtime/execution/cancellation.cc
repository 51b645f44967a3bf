#include "runtime/execution/cancellation.h"

#include <stdexcept>
#include <utility>

namespace pumice::runtime {
namespace {

thread_local const volatile bool* watched = nullptr;

}  // namespace

CancellationScope::CancellationScope(const volatile bool* flag) : outer_(std::exchange(watched, flag)) {}

CancellationScope::~CancellationScope() { watched = outer_; }

void throw_if_cancelled() {
  // ORT's own words, which programs look for.
  if (watched != nullptr && *watched) throw std::runtime_error("Exiting due to terminate flag being set to true.");
}

}  // namespace pumice::runtime
