// A test mode that catches a shader writing outside its buffer, which the validation layer cannot see.
//
// Under PUMICE_GUARD_BYTES=1 every buffer is in mapped memory, between two stretches of a known pattern. They are
// checked whenever the host has waited for the GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace pumice::vulkan {

// The length of a guard. 0 unless the mode is on.
int64_t guard_bytes();

// As a float it is a NaN, so reading memory that nothing wrote spoils a result too.
constexpr std::byte kGuardPattern{0xff};
bool is_intact(std::span<const std::byte> guard);

// Fills the guards on either side of `contents`, and watches them until they are forgotten.
void watch_guards(const void* buffer, std::span<std::byte> contents, std::string label);
void forget_guards(const void* buffer);

// Fails if a guard has changed, and then mends it.
void check_guards();

}  // namespace pumice::vulkan
