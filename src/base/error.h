// The one exception that Pumice throws. The plugin boundary turns it into a status.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace pumice {

enum class Fault : uint8_t {
  kInvalidArgument,  // The caller's model, inputs or options are wrong.
  kUnsupported,      // Valid, but beyond Pumice or this device.
  kOutOfMemory,
  kDevice,    // Vulkan is missing or failed.
  kInternal,  // A bug in Pumice.
};

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <typename... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fault, fmt::format(message, std::forward<Args>(args)...));
}

// Rejects bad input.
template <typename... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
  fail(Fault::kInvalidArgument, message, std::forward<Args>(args)...);
}

// States an invariant. It is checked in release builds too, since an error is better than a wrong answer.
inline void ensure(bool condition, const char* invariant) {
  if (!condition) fail(Fault::kInternal, "internal error in Pumice: {}", invariant);
}

}  // namespace pumice
