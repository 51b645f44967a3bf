// What ORT holds in place of a pointer to device memory, and what is remembered about a model's outputs.
#pragma once

#include <atomic>
#include <cstdint>

namespace pumice::runtime {

// Unique in the process, unlike a device address, and never a valid host address. An allocation's handle is a multiple
// of 256, and ORT adds offsets to it.
using Handle = uintptr_t;
constexpr Handle kNoHandle = 0;

// A copy up to this size stays on the host after it has served, since the host may read it again as a shape.
constexpr int64_t kSmallHostCopyBytes = 8192;

// Belongs to one output of a model, and predicts whether the host will want it. It is set when the host downloads
// that output, and cleared when the output is freed or overwritten without a download.
struct FetchHint {
  std::atomic<bool> fetched{true};
};

}  // namespace pumice::runtime
