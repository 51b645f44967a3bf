// The session config entries for working on Pumice, and the name of its virtual device. They may change at any time.
#pragma once

namespace pumice::ep {

// A comma list of capabilities to take away from the device, for this session alone. See hardware/restrictions.h.
inline constexpr const char* kRestrictionsEntry = "pumice.debug.device";
// The label of a kernel variant. Every kernel that has such a variant uses it.
inline constexpr const char* kVariantEntry = "pumice.debug.variant";
// The size of Winograd's tiles, 2 or 4, for every convolution that can take them. 0 turns the algorithm off.
inline constexpr const char* kWinogradEntry = "pumice.debug.winograd";
// 1 or 0: whether shaders for other sizes compile in the background. By default they do, but not for a software driver.
inline constexpr const char* kCompileAheadEntry = "pumice.debug.compile_ahead";
// A tuning table as JSON, to use in place of the stored one. See engine/tuning.h.
inline constexpr const char* kTuningEntry = "pumice.debug.tuning";
// A name under which the session's trace can be read. See trace/traces.h.
inline constexpr const char* kTraceEntry = "pumice.debug.trace";

// A library that is registered under this name leaves Vulkan alone. It lists one virtual device, on which sessions
// compile but compute nothing. ORT allows virtual devices to a library whose name ends as this one does.
inline constexpr const char* kVirtualLibraryName = "pumice.debug.virtual";
// The GPU that a session on the virtual device compiles for, as JSON. See hardware/description.h.
inline constexpr const char* kDescriptionEntry = "pumice.debug.description";

}  // namespace pumice::ep
