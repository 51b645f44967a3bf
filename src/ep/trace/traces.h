// Lets the Python package find an ORT session's journal, by a name that it gave in the session's configuration.
#pragma once

#include <memory>
#include <string>

#include "runtime/trace/trace.h"

namespace pumice::ep {

inline constexpr const char* kJournalEntry = "pumice.internal.journal";

// The name is forgotten when the journal is let go.
std::shared_ptr<runtime::Journal> start_journal(const std::string& name);

// Rejects a name that no open ORT session has.
std::shared_ptr<runtime::Journal> find_journal(const std::string& name);

}  // namespace pumice::ep
