#include "runtime/memory/transfers.h"

#include <algorithm>

#include "base/error.h"

namespace pumice::runtime {

vulkan::Region Transfers::read(Handle handle, int64_t bytes) {
  if (bytes == 0) return {};
  const auto allocation = heap_.find(handle, bytes);
  const Range range = range_of(handle, bytes);
  // The upload stays pending in the heap. Another thread's run may then repeat it, which stores the same bytes.
  for (const auto& [part, copy] : allocation->host_copies(range)) {
    if (!copy.pending) continue;
    uploads_.assign(part, {allocation, copy});
    uploads_recorded_ = false;
  }
  return allocation->region(range);
}

vulkan::Region Transfers::write(Handle handle, int64_t bytes, const std::shared_ptr<FetchHint>& hint) {
  if (bytes == 0) return {};
  const auto allocation = heap_.find(handle, bytes);
  const Range range = range_of(handle, bytes);
  allocation->end_watches(range);  // First, since the old contents may be what `hint` is waiting to hear about.
  const PooledBuffer readback = hint && hint->fetched && allocation->allows_host_copies()
                                    ? heap_.copy_queue_.staging_for_readback(bytes)
                                    : nullptr;
  outputs_.push_back({allocation, range, hint, readback});
  if (readback) downloads_recorded_ = false;
  return allocation->region(range);
}

bool Transfers::has_downloads() const {
  return !copies_.empty() ||
         std::ranges::any_of(outputs_, [](const Output& output) { return output.readback != nullptr; });
}

void Transfers::record_uploads(vulkan::CommandBuffer& commands) {
  for (const auto& [range, upload] : uploads_.all()) {
    commands.copy(upload.allocation->region(range), upload.source.region(range));
  }
  uploads_recorded_ = true;
}

void Transfers::record_downloads(vulkan::CommandBuffer& commands) {
  for (const auto& [to, from] : copies_) commands.copy(to, from);
  if (!copies_.empty()) commands.full_barrier();
  for (const auto& [allocation, range, hint, readback] : outputs_) {
    if (readback) commands.copy({readback.get(), 0, range.bytes()}, allocation->region(range));
  }
  downloads_recorded_ = true;
}

void Transfers::finish() {
  ensure(uploads_recorded_ && downloads_recorded_, "a run records all of its transfers");
  for (const auto& [range, upload] : uploads_.all()) upload.allocation->uploaded(range, upload.source);
  for (const auto& [allocation, range, hint, readback] : outputs_) {
    allocation->overwrite(range, {.staging = readback, .origin = range.begin});
    if (hint) allocation->watch(range, hint);
  }
  clear();
  heap_.copy_queue_.collect();
}

void Transfers::abandon() noexcept {
  for (const Output& output : outputs_) output.allocation->distrust(output.range);
  clear();
}

void Transfers::clear() noexcept {
  uploads_.clear();
  outputs_.clear();
  copies_.clear();
  uploads_recorded_ = downloads_recorded_ = true;
}

}  // namespace pumice::runtime
