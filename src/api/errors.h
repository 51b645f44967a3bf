// How the C API's functions report failures.
#pragma once

#include <string_view>
#include <utility>

#include "base/error.h"
#include "pumice/pumice.h"

namespace pumice::api {

// Keeps the message for PumiceLastError, and returns `result`.
PumiceResult report(PumiceResult result, std::string_view message) noexcept;
PumiceResult report_current_exception() noexcept;

// Every function that can fail runs inside this.
template <typename Function>
PumiceResult catch_to_status(const Function& function) noexcept {
  try {
    function();
    return PUMICE_OK;
  } catch (const std::exception&) {
    return report_current_exception();
  }
}

template <typename Pointer>
Pointer given(Pointer pointer, const char* name) {
  if (pointer == nullptr) reject("{} is null", name);
  return pointer;
}

}  // namespace pumice::api
