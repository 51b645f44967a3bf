#include "api/errors.h"

#include <array>

namespace pumice::api {
namespace {

// Of a fixed size, so that reporting cannot fail.
thread_local std::array<char, 2048> last_error;

PumiceResult result_for(Fault fault) {
  switch (fault) {
    case Fault::kInvalidArgument: return PUMICE_INVALID_ARGUMENT;
    case Fault::kUnsupported: return PUMICE_UNSUPPORTED;
    case Fault::kOutOfMemory: return PUMICE_OUT_OF_MEMORY;
    default: return PUMICE_FAILED;
  }
}

}  // namespace

PumiceResult report(PumiceResult result, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return result;
}

PumiceResult report_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(result_for(error.fault()), error.what());
  } catch (const std::bad_alloc&) {
    return report(PUMICE_OUT_OF_MEMORY, "Pumice ran out of host memory");
  } catch (const std::exception& error) {
    return report(PUMICE_FAILED, error.what());
  }
}

}  // namespace pumice::api

const char* PumiceLastError() { return pumice::api::last_error.data(); }
