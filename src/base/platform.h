// What the standard library lacks. Only platform_posix.cc and platform_windows.cc call the operating system.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace pumice::platform {

// Absent if the variable is unset or empty.
std::optional<std::string> environment_variable(const char* name);
std::optional<std::filesystem::path> environment_path(const char* name);

// The cores that this process may run on; at least 1.
int usable_cores();

// One turn of a spin loop.
void relax_cpu();

// Changes in the child of a fork, which inherits neither threads nor a working driver. Cheap to ask. Windows has no
// fork, but leaves an exiting process in the same state before it unloads the libraries, so there it changes then.
int fork_generation();
// What to tell whoever uses the GPU after that.
const char* why_driver_is_gone();

// Has a forked child skip, when it exits, the exit handlers that it inherited. A driver's would wait for its threads.
void skip_exit_handlers_in_children();

// Looks `name` up in the system's Vulkan loader, which then stays loaded. Null if there is no loader.
void* vulkan_loader_symbol(const char* name);

// Sentences for a user who lacks them.
const char* how_to_get_vulkan_loader();
const char* how_to_get_vulkan_driver();

struct DxgiAdapter {
  std::string name;
  std::array<uint8_t, 8> luid{};
};
// The GPUs in the order by which DirectML numbers them. Absent off Windows.
std::optional<std::vector<DxgiAdapter>> dxgi_adapters();

// Keeps Pumice's code mapped until the process ends, even if the application unloads it. Whatever is never torn
// down, such as a sleeping thread, calls this first.
void pin_library();

// The file that holds Pumice's code. Empty if the system will not say.
std::filesystem::path library_path();

// Where this user's programs keep their caches. Absent if the environment does not say.
std::optional<std::filesystem::path> user_cache_directory();

// Absolute, and spelt so that the system opens it whatever its length. Apply it to the whole path, just before use.
std::filesystem::path full_path(const std::filesystem::path& path);

// The full paths of a directory's entries, as far as it can be read.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& directory);

// Creates the directory if need be. True if it belongs to this user and nobody else may look inside.
bool make_private_directory(const std::filesystem::path& path);

// Maps the first `size` bytes of a file for reading. Null if it cannot, or if `size` is 0.
std::shared_ptr<const std::byte> map_file(const std::filesystem::path& path, size_t size);

inline constexpr uintmax_t kDiskLeftForOthers = uintmax_t{1} << 30;

// Writes `bytes` to a temporary file that nobody else can open and that goes with the process, and maps that for
// reading. Null if it would leave less than kDiskLeftForOthers.
std::shared_ptr<const std::byte> copy_to_mapped_file(std::span<const std::byte> bytes);
// Takes such a mapping's pages out of the process's memory. They return when they are read.
void evict_mapped_file(std::span<const std::byte> mapping);

}  // namespace pumice::platform
