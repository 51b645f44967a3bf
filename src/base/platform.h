// What the standard library lacks. No other file calls the operating system.
#pragma once

#include <filesystem>
#include <optional>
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

// Looks `name` up in the system's Vulkan loader, which then stays loaded. Null if there is no loader.
void* vulkan_loader_symbol(const char* name);

// Keeps Pumice's code mapped until the process ends, even if the application unloads it. Whatever is never torn
// down, such as a parked thread, calls this first.
void pin_library();

// The file that holds Pumice's code. Empty if the system will not say.
std::filesystem::path library_path();

// Creates the directory if need be. True if it belongs to this user and nobody else may look inside.
bool make_private_directory(const std::filesystem::path& path);

}  // namespace pumice::platform
