// What the kernels of one ORT session share.
#pragma once

#include <memory>

#include "ep/aliasing.h"
#include "ep/fallback_report.h"
#include "ep/runs.h"
#include "runtime/journal.h"
#include "runtime/session.h"

namespace pumice::ep {

struct SessionState {
  std::shared_ptr<runtime::Session> session;
  FallbackReport report;
  std::shared_ptr<runtime::Journal> journal;  // Mostly null.
  Readers readers;
  Runs runs;
};

}  // namespace pumice::ep
