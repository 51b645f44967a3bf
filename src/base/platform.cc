#include "base/platform.h"

#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <thread>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace pumice::platform {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

#ifdef _WIN32

void relax_cpu() { YieldProcessor(); }

int fork_generation() { return 0; }

void* vulkan_loader_symbol(const char* name) {
  static const HMODULE loader = LoadLibraryExW(L"vulkan-1.dll", nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  return loader != nullptr ? reinterpret_cast<void*>(GetProcAddress(loader, name)) : nullptr;
}

void pin_library() {
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&pin_library), &self);
}

std::filesystem::path library_path() {
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<LPCWSTR>(&library_path), &self);
  std::wstring path(32768, L'\0');  // The longest that Windows allows.
  path.resize(GetModuleFileNameW(self, path.data(), static_cast<DWORD>(path.size())));
  return path;
}

// The directory inherits its parent's access list, which under the user's profile is private.
bool make_private_directory(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return !error;
}

#else

void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

int fork_generation() {
  static int generation = 0;  // Written only in a new child, which has one thread.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

void* vulkan_loader_symbol(const char* name) {
#ifdef __APPLE__
  constexpr const char* kLoaderName = "libvulkan.1.dylib";
#else
  constexpr const char* kLoaderName = "libvulkan.so.1";
#endif
  static void* const loader = dlopen(kLoaderName, RTLD_NOW | RTLD_LOCAL);
  return loader != nullptr ? dlsym(loader, name) : nullptr;
}

void pin_library() {
  Dl_info self;
  if (dladdr(reinterpret_cast<void*>(&pin_library), &self) == 0) return;
  dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

std::filesystem::path library_path() {
  Dl_info self;
  std::error_code ignored;
  return dladdr(reinterpret_cast<void*>(&library_path), &self) != 0 ? std::filesystem::absolute(self.dli_fname, ignored)
                                                                    : "";
}

bool make_private_directory(const std::filesystem::path& path) {
  std::error_code ignored;  // What counts is the state found below, whoever made it.
  std::filesystem::create_directories(path.parent_path(), ignored);
  mkdir(path.c_str(), S_IRWXU);

  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid()) return false;
  // If others could write here, what is inside may be theirs. If they could only read, it is enough to stop that.
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return false;
  return (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 || chmod(path.c_str(), status.st_mode & S_IRWXU) == 0;
}

#endif

}  // namespace pumice::platform
