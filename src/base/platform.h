// What the standard library lacks. No other file calls the operating system.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace pumice::platform {

// Absent if the variable is unset or empty.
std::optional<std::string> environment_variable(const char* name);

// The cores that this process may run on; at least 1.
int usable_cores();

// One turn of a spin loop.
void relax_cpu();

// Changes in the child of a fork, which inherits neither threads nor a working driver. Cheap to ask.
int fork_generation();

// Has a forked child skip, when it exits, the exit handlers that it inherited. A driver's would wait for its threads.
void skip_exit_handlers_in_children();

// Looks `name` up in the system's Vulkan loader, which then stays loaded. Null if there is no loader.
void* vulkan_loader_symbol(const char* name);

// Keeps Pumice's code mapped until the process ends, even if the application unloads it. Whatever is never torn
// down, such as a sleeping thread, calls this first.
void pin_library();

// The file that holds Pumice's code. Empty if the system will not say.
std::filesystem::path library_path();

// Where this user's programs keep their caches. Absent if the environment does not say.
std::optional<std::filesystem::path> user_cache_directory();

// Creates the directory if need be. True if it belongs to this user and nobody else may look inside.
bool make_private_directory(const std::filesystem::path& path);

// Writes `bytes` to a temporary file that has no name, and maps that for reading. Null if there is no room for it.
std::shared_ptr<const std::byte> copy_to_mapped_file(std::span<const std::byte> bytes);
// Takes such a mapping's pages out of the process's memory. They return when they are read.
void evict_mapped_file(std::span<const std::byte> mapping);

}  // namespace pumice::platform
