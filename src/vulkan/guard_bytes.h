// A test mode that catches a shader writing outside its buffer, which the validation layer cannot see.
//
// Under PUMICE_GUARD_BYTES=1 every buffer is in mapped memory, with guard bytes (canaries) of a known pattern on both
// sides. They are checked whenever the host has waited for the GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace pumice::vulkan {

// How many guard bytes there are on each side of a buffer. 0 unless the mode is on.
int64_t guard_bytes();

// As a float this pattern is a NaN, so a shader that reads memory which nothing has written spoils its result too.
constexpr std::byte kGuardPattern{0xff};
bool is_intact(std::span<const std::byte> bytes);

// Fills the guard bytes on both sides of `contents`, and adds them to those that are checked. `buffer` is any key.
void watch_guard_bytes(const void* buffer, std::span<std::byte> contents, std::string label);
void forget_guard_bytes(const void* buffer);

// Fails if any guard bytes have changed. It restores them first, so that one stray write is reported once.
void check_guard_bytes();

}  // namespace pumice::vulkan
