// What ORT gets when it loads the library: a device for each adapter, and the makers of everything else.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ep/ort.h"

namespace pumice::ep {

class Factory : public OrtEpFactory {
 public:
  explicit Factory(const OrtLogger& logger);

 private:
  // Returns how many it wrote.
  size_t list_devices(std::span<OrtEpDevice*> results);
  OrtEp* create_provider(std::span<const OrtHardwareDevice* const> hardware, const OrtSessionOptions* session_options,
                         const OrtLogger& logger) const;

  // ORT's device entries point at these.
  struct Device {
    Owned<OrtHardwareDevice> hardware;
    Owned<OrtMemoryInfo> memory;
  };

  std::vector<Device> devices_;  // One for each of `vulkan::adapters()`.
  Owned<OrtKernelRegistry> kernels_;
  const OrtLogger* logger_;
};

}  // namespace pumice::ep
