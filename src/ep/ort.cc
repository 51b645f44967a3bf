#include "ep/ort.h"

#include <atomic>
#include <charconv>
#include <limits>
#include <new>
#include <string_view>

#include "base/error.h"

namespace pumice::ep {

struct Host {
  const OrtApi* api = nullptr;
  const OrtEpApi* ep_api = nullptr;
  int release = std::numeric_limits<int>::max();
  const Host* earlier = nullptr;
};

namespace {

// A list that only grows, and is never freed, since ORT may call back while the process exits.
std::atomic<const Host*> latest_host = nullptr;
thread_local const Host* thread_host = nullptr;

// Never ORT_EP_FAIL: on that, Python quietly rebuilds the session on the CPU.
OrtErrorCode code_for(Fault fault) {
  switch (fault) {
    case Fault::kInvalidArgument: return ORT_INVALID_ARGUMENT;
    case Fault::kUnsupported: return ORT_NOT_IMPLEMENTED;
    default: return ORT_FAIL;
  }
}

}  // namespace

bool connect(const OrtApiBase& base) {
  const OrtApi* api = base.GetApi(kApiVersion);
  if (api == nullptr) return false;
  auto* host = new Host{.api = api, .ep_api = api->GetEpApi(), .earlier = latest_host};
  const std::string_view version = base.GetVersionString();
  if (version.starts_with("1.")) std::from_chars(version.data() + 2, std::to_address(version.end()), host->release);
  while (!latest_host.compare_exchange_weak(host->earlier, host)) {
  }
  enter(host);
  return true;
}

void enter(const Host* host) noexcept { thread_host = host; }
const Host* current_host() noexcept { return thread_host; }

int host_release() { return thread_host->release; }
const OrtApi& api() { return *thread_host->api; }
const OrtEpApi& ep_api() { return *thread_host->ep_api; }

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
