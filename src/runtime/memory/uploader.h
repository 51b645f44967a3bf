// Streams weights to the device, with double buffering: the host fills one staging buffer while the GPU empties the
// other. With unified memory, the host writes them in place instead.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "runtime/gpu.h"
#include "vulkan/buffer.h"

namespace pumice::runtime {

// For one thread at a time. It allocates up to 16 MiB of staging memory on first use, and frees that when it is
// destroyed.
class Uploader {
 public:
  explicit Uploader(Gpu& gpu);
  ~Uploader();  // Waits for what has been submitted, and drops the rest.

  // `from` may change as soon as this returns. `to` must live until `finish` or the uploader's end, and must not
  // overlap another upload before `finish`.
  void upload(vulkan::Region to, std::span<const std::byte> from);

  // Submits and waits. More uploads may follow.
  void finish();

 private:
  struct Slot;  // A staging buffer, with the submission that copies from it.

  Slot& open_slot();
  void submit_slot();

  vulkan::Device& device_;
  std::array<std::unique_ptr<Slot>, 2> slots_;  // The first is the one being filled.
  int64_t filled_ = 0;                          // Its bytes so far.
};

}  // namespace pumice::runtime
