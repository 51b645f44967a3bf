// GPU time for each dispatch, for tuning kernels. docs/architecture.md describes the file.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/execution/frame.h"

namespace pumice::runtime {

// Whether PUMICE_PROFILE names a file.
bool profiling();

// Appends a line for each launch. With PUMICE_PROFILE_ALTERNATIVES set, also one for every other variant that the
// launch could have chosen, each timed in its place in the whole program.
void write_profile(const Planner& planner, std::span<const CompiledNode* const> launches,
                   std::span<const int64_t> symbols, Frame& frame, std::span<const uint64_t> table);

}  // namespace pumice::runtime
