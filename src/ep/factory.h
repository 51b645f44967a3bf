// What ORT gets when it loads the library: a device for each adapter, and the makers of everything else.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ep/ort.h"
#include "ep/stand_in.h"

namespace pumice::ep {

class Factory : public OrtEpFactory, public Hosted {
 public:
  // The name that the library is registered by decides what it lists: the virtual device of debug_entries.h, which
  // never loads Vulkan, the one device of stand_in.h, or else every adapter.
  Factory(const OrtLogger& logger, std::string_view registered_name);

 private:
  // Returns how many it wrote.
  size_t list_devices(std::span<OrtEpDevice*> results);
  size_t index_of(const OrtHardwareDevice* hardware) const;
  size_t pick_adapter(std::span<const OrtHardwareDevice* const> hardware, const engine::DeviceRequest& request) const;
  OrtEp* create_provider(std::span<const OrtHardwareDevice* const> hardware, const OrtSessionOptions* session_options,
                         const OrtLogger& logger) const;

  // ORT's device entries point at these.
  struct Device {
    Owned<OrtHardwareDevice> hardware;
    Owned<OrtMemoryInfo> memory;
  };

  bool is_virtual_;
  std::unique_ptr<StandIn> stand_in_;  // Null under Pumice's own name.
  std::vector<Device> devices_;        // One for each of `vulkan::adapters()`, or else the virtual one, with no memory.
  Owned<OrtKernelRegistry> kernels_;
  const OrtLogger* logger_;
};

}  // namespace pumice::ep
