#include "ep/ort.h"

#include <charconv>
#include <limits>
#include <new>
#include <string_view>

#include "base/error.h"

namespace pumice::ep {
namespace {

const OrtApi* host_api = nullptr;
const OrtEpApi* host_ep_api = nullptr;
int host_minor = std::numeric_limits<int>::max();

// Never ORT_EP_FAIL: on that, Python quietly rebuilds the session on the CPU.
OrtErrorCode code_for(Fault fault) {
  switch (fault) {
    case Fault::kInvalidArgument: return ORT_INVALID_ARGUMENT;
    case Fault::kUnsupported: return ORT_NOT_IMPLEMENTED;
    default: return ORT_FAIL;
  }
}

}  // namespace

bool connect(const OrtApiBase& host) {
  host_api = host.GetApi(kApiVersion);
  if (host_api == nullptr) return false;
  host_ep_api = host_api->GetEpApi();
  const std::string_view version = host.GetVersionString();
  if (version.starts_with("1.")) std::from_chars(version.data() + 2, std::to_address(version.end()), host_minor);
  return true;
}

int host_release() { return host_minor; }

const OrtApi& api() { return *host_api; }
const OrtEpApi& ep_api() { return *host_ep_api; }

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owner(status);
  throw Error(Fault::kInternal, api().GetErrorMessage(status));
}

OrtStatus* current_exception_status() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return api().CreateStatus(code_for(error.fault()), error.what());
  } catch (const std::bad_alloc&) {
    return api().CreateStatus(ORT_FAIL, "Pumice ran out of host memory");
  } catch (const std::exception& error) {
    return api().CreateStatus(ORT_FAIL, error.what());
  } catch (...) {
    return api().CreateStatus(ORT_FAIL, "internal error in Pumice: an unknown exception");
  }
}

void log(const OrtLogger& logger, OrtLoggingLevel level, const char* message, std::source_location where) noexcept {
  // Nobody is left to tell if logging fails.
  const Owned<OrtStatus> ignored(
      api().Logger_LogMessage(&logger, level, message, ORT_TSTR("pumice"), static_cast<int>(where.line()), ""));
}

}  // namespace pumice::ep
