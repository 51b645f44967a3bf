// Lets the Python package find an ORT session's trace, by a name that it gave in the session's configuration.
// ORT offers no other way from a session back to its provider.
#pragma once

#include <memory>
#include <string>

#include "engine/trace.h"

namespace pumice::ep {

// The name is forgotten when the trace is destroyed.
std::shared_ptr<engine::Trace> start_trace(const std::string& name, const DeviceProfile& device);

// Rejects a name that no open ORT session has.
std::shared_ptr<engine::Trace> find_trace(const std::string& name);

}  // namespace pumice::ep
