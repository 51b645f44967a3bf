// The settings of a session that follow from its GPU, and not from its options.
#pragma once

#include "engine/tuning.h"
#include "runtime/gpu.h"

namespace pumice::engine {

// A software driver runs models on the cores that compiling would take.
bool compiles_ahead(runtime::Gpu& gpu);

// Where `pumice tune` keeps its table for this GPU, driver and Pumice.
std::filesystem::path tuning_file_of(runtime::Gpu& gpu, const DeviceProfile& profile, const Options& options);

}  // namespace pumice::engine
