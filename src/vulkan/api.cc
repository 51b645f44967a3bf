#include "vulkan/api.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/platform.h"

namespace pumice::vulkan {
namespace {

std::string describe(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "out of host memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "out of device memory";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver failed to initialise";
    case VK_ERROR_DEVICE_LOST: return "the device was lost; create a new ORT session to get a new one";
    case VK_ERROR_LAYER_NOT_PRESENT: return "a requested layer is missing";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no driver was found";
    default: return fmt::format("VkResult {}", static_cast<int>(result));
  }
}

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PUMICE_LOOK_UP(name) reinterpret_cast<PFN_##name>(look_up(#name))

Instance create_instance() {
  Instance instance;
  instance.vkGetInstanceProcAddr =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(platform::vulkan_loader_symbol("vkGetInstanceProcAddr"));
  if (instance.vkGetInstanceProcAddr == nullptr) {
    fail(Fault::kDevice,
         "The Vulkan loader is not installed. On Debian and Ubuntu it is the package libvulkan1, on Fedora "
         "vulkan-loader, and on Windows it comes with the GPU's driver.");
  }
  const auto look_up = [&](const char* name) { return instance.vkGetInstanceProcAddr(instance.handle, name); };

  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Pumice", .apiVersion = kApiVersion};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};

  // The loader hides drivers that are layered on another API, such as MoltenVK, unless asked.
  const char* const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  const auto extensions = enumerate<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* items) {
    return PUMICE_LOOK_UP(vkEnumerateInstanceExtensionProperties)(nullptr, count, items);
  });
  if (std::ranges::any_of(extensions,
                          [&](const auto& e) { return std::string_view(e.extensionName) == portability; })) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }

  const VkResult result = PUMICE_LOOK_UP(vkCreateInstance)(&info, nullptr, &instance.handle);
  if (result != VK_SUCCESS) fail(Fault::kDevice, "Vulkan could not start: {}. {}", describe(result), kHowToGetDriver);

#define PUMICE_LOAD(name) instance.name = PUMICE_LOOK_UP(name);
  PUMICE_INSTANCE_FUNCTIONS(PUMICE_LOAD)
#undef PUMICE_LOAD
  platform::pin_library();  // Or each reload of Pumice would leak an instance and its devices.
  return instance;
}

}  // namespace

const Instance& Instance::get() {
  static const Instance instance = create_instance();
  return instance;
}

DeviceFunctions DeviceFunctions::load(VkDevice device) {
  const auto look_up = [&](const char* name) { return Instance::get().vkGetDeviceProcAddr(device, name); };
  DeviceFunctions functions;
#define PUMICE_LOAD(name) functions.name = PUMICE_LOOK_UP(name);
  PUMICE_DEVICE_FUNCTIONS(PUMICE_LOAD)
#undef PUMICE_LOAD
  return functions;
}

void check(VkResult result, const char* action) {
  if (result >= VK_SUCCESS) return;
  const bool out_of_memory = result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
  fail(out_of_memory ? Fault::kOutOfMemory : Fault::kDevice, "Vulkan could not {}: {}", action, describe(result));
}

}  // namespace pumice::vulkan
