#include "vulkan/api.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/platform.h"
#include "vulkan/fork.h"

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

// The value of platform::fork_generation() when Pumice first called Vulkan, or -1 before that.
std::atomic<int> started_in = -1;

Instance create_instance() {
  const auto get_address =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(platform::vulkan_loader_symbol("vkGetInstanceProcAddr"));
  if (get_address == nullptr)
    fail(Fault::kDevice, "The Vulkan loader is not installed. {}", platform::how_to_get_vulkan_loader());
  const auto look_up = [&](const char* name) { return get_address(VK_NULL_HANDLE, name); };

  const auto offered = enumerate<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* items) {
    return PUMICE_LOOK_UP(vkEnumerateInstanceExtensionProperties)(nullptr, count, items);
  });
  std::vector<const char*> extensions;
  const auto enable = [&](const char* name) {
    const bool is_offered =
        std::ranges::any_of(offered, [&](const auto& e) { return std::string_view(e.extensionName) == name; });
    if (is_offered) extensions.push_back(name);
    return is_offered;
  };

  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Pumice", .apiVersion = kApiVersion};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  enable(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
  // The loader hides drivers that are layered on another API, such as MoltenVK, unless asked.
  if (enable(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME))
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();

  VkInstance handle = VK_NULL_HANDLE;
  const VkResult result = PUMICE_LOOK_UP(vkCreateInstance)(&info, nullptr, &handle);
  if (result != VK_SUCCESS)
    fail(Fault::kDevice, "Vulkan could not start: {}. {}", describe(result), platform::how_to_get_vulkan_driver());
  platform::pin_library();  // The instance is never destroyed, so reloading the library would leak it.
  started_in = platform::fork_generation();
  platform::skip_exit_handlers_in_children();
  return Instance::load(get_address, handle);
}

}  // namespace

const Instance& Instance::get() {
  static const Instance instance = create_instance();
  return instance;
}

#define PUMICE_LOAD(name) loaded.name = PUMICE_LOOK_UP(name);

Instance Instance::load(PFN_vkGetInstanceProcAddr get_address, VkInstance handle) {
  const auto look_up = [&](const char* name) { return get_address(handle, name); };
  Instance loaded{.handle = handle, .vkGetInstanceProcAddr = get_address};
  PUMICE_INSTANCE_FUNCTIONS(PUMICE_LOAD)
  PUMICE_LABEL_FUNCTIONS(PUMICE_LOAD)
  return loaded;
}

DeviceFunctions DeviceFunctions::load(const Instance& instance, VkDevice device) {
  const auto look_up = [&](const char* name) { return instance.vkGetDeviceProcAddr(device, name); };
  DeviceFunctions loaded;
  PUMICE_DEVICE_FUNCTIONS(PUMICE_LOAD)
  return loaded;
}

#undef PUMICE_LOAD

bool is_forked() {
  const int generation = started_in.load(std::memory_order_relaxed);
  return generation >= 0 && generation != platform::fork_generation();
}

void require_unforked() {
  if (is_forked()) fail(Fault::kDevice, "{}", platform::why_driver_is_gone());
}

void check(VkResult result, const char* action) {
  if (result >= VK_SUCCESS) return;
  const bool out_of_memory = result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
  fail(out_of_memory ? Fault::kOutOfMemory : Fault::kDevice, "Vulkan could not {}: {}", action, describe(result));
}

}  // namespace pumice::vulkan
