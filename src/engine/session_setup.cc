#include "engine/session_setup.h"

namespace pumice::engine {

bool compiles_ahead(runtime::Gpu& gpu) { return gpu.device().adapter().kind != vulkan::Adapter::Kind::kSoftware; }

std::filesystem::path tuning_file_of(runtime::Gpu& gpu, const DeviceProfile& profile, const Options& options) {
  return tuning_file(options.cache_dir, profile, gpu.device().adapter().cache_key + " " PUMICE_VERSION);
}

}  // namespace pumice::engine
