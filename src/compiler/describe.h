// Describes a plan, for traces.
#pragma once

#include "compiler/planner.h"
#include "program/report.h"

namespace pumice::compiler {

// `planner` made `plan`, for `symbols`.
program::Report describe(const Planner& planner, const program::Plan& plan, program::Symbols symbols,
                         program::Report::Detail detail);

}  // namespace pumice::compiler
