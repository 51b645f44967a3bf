// What the kernels of one ORT session share.
#pragma once

#include <memory>

#include "engine/session.h"
#include "ep/execution/aliasing.h"
#include "ep/execution/runs.h"
#include "ep/fallback_report.h"
#include "runtime/trace/trace.h"

namespace pumice::ep {

struct SessionState {
  std::shared_ptr<runtime::Session> session;
  FallbackReport report;
  std::shared_ptr<runtime::Journal> journal;  // Mostly null.
  Readers readers;
  Runs runs;
};

}  // namespace pumice::ep
