#include "runtime/memory/allocation.h"

namespace pumice::runtime {
namespace {

bool worth_keeping(const HostCopy& copy) { return copy.staging->size() <= kSmallHostCopyBytes; }

}  // namespace

Allocation::~Allocation() { end_watches(range_); }

std::vector<Allocation::HostPiece> Allocation::host_copies(Range range) const {
  const std::scoped_lock lock(mutex_);
  return host_copies_.within(range);
}

void Allocation::overwrite(Range range, HostCopy copy) {
  const std::scoped_lock lock(mutex_);
  if (copy.staging) {
    host_copies_.assign(range, std::move(copy));
  } else {
    host_copies_.erase(range);
  }
}

void Allocation::uploaded(Range range, const HostCopy& copy) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [part, current] : host_copies_.within(range)) {
    if (current.staging != copy.staging) continue;  // Newer bytes have been staged since.
    if (worth_keeping(copy)) {
      host_copies_.assign(part, {copy.staging, copy.origin, false});
    } else {
      host_copies_.erase(part);
    }
  }
}

void Allocation::downloaded(Range range) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [part, copy] : host_copies_.within(range)) {
    if (!copy.pending && !worth_keeping(copy)) host_copies_.erase(part);
  }
  for (Watch& watch : watches_) {
    if (watch.range.overlaps(range)) watch.hint->fetched = watch.downloaded = true;
  }
}

void Allocation::distrust(Range range) noexcept {
  const std::scoped_lock lock(mutex_);
  host_copies_.erase_overlapping_if(range, [](const HostCopy& copy) { return !copy.pending; });
}

void Allocation::watch(Range range, std::shared_ptr<FetchHint> hint) {
  const std::scoped_lock lock(mutex_);
  watches_.push_back({range, std::move(hint)});
}

void Allocation::end_watches(Range range) {
  const std::scoped_lock lock(mutex_);
  for (const Watch& watch : watches_) {
    if (watch.range.overlaps(range) && !watch.downloaded) watch.hint->fetched = false;
  }
  std::erase_if(watches_, [&](const Watch& watch) { return watch.range.overlaps(range); });
}

}  // namespace pumice::runtime
