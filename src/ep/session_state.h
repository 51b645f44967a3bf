// What the kernels of one ORT session share.
#pragma once

#include <memory>

#include "engine/session.h"
#include "engine/trace.h"
#include "ep/execution/aliasing.h"
#include "ep/execution/runs.h"
#include "ep/fallback_report.h"

namespace pumice::ep {

struct SessionState {
  DeviceProfile profile;
  Options options;
  std::shared_ptr<engine::Session> session;  // Null on the virtual device.
  FallbackReport report;
  std::shared_ptr<engine::Trace> trace;                     // Null unless the session's configuration asks for one.
  std::vector<std::map<std::string, int64_t>> compile_for;  // As in ProviderOptions.
  Readers readers;
  Runs runs;
};

}  // namespace pumice::ep
