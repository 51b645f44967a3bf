// What ORT gets when it loads the library: a device for each adapter, and the makers of everything else.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ep/ort.h"

namespace pumice::ep {

class Factory : public OrtEpFactory {
 public:
  // A virtual factory lists only the virtual device, and never loads Vulkan. See debug_entries.h.
  Factory(const OrtLogger& logger, bool is_virtual);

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

  bool is_virtual_;
  std::vector<Device> devices_;  // One for each of `vulkan::adapters()`, or else the virtual one, with no memory.
  Owned<OrtKernelRegistry> kernels_;
  const OrtLogger* logger_;
};

}  // namespace pumice::ep
