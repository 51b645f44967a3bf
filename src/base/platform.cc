#include "base/platform.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace pumice::platform {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::filesystem::path> user_cache_directory() {
  // The XDG Base Directory Specification says to ignore a relative path.
  if (std::filesystem::path given = environment_variable("XDG_CACHE_HOME").value_or(""); given.is_absolute())
    return given;
  if (const auto home = environment_variable("HOME")) return std::filesystem::path(*home) / ".cache";
  return std::nullopt;
}

int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void skip_exit_handlers_in_children() {
#ifdef __GLIBC__
  // The handler that was registered last runs first.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    const auto leave = [](int status, void*) {
      std::fflush(nullptr);
      _exit(status);
    };
    on_exit(leave, nullptr);
  });
#endif
}

#ifdef __linux__

namespace {

bool has_room_for(const std::filesystem::path& directory, size_t bytes) {
  constexpr uintmax_t kLeftForOthers = uintmax_t{1} << 30;
  std::error_code error;
  const uintmax_t available = std::filesystem::space(directory, error).available;
  rlimit largest_file{};  // Writing past it would raise a signal.
  return !error && available >= bytes + kLeftForOthers && getrlimit(RLIMIT_FSIZE, &largest_file) == 0 &&
         bytes <= largest_file.rlim_cur;
}

bool write_all(int file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    bytes = bytes.subspan(written);
  }
  return true;
}

}  // namespace

std::shared_ptr<const std::byte> copy_to_mapped_file(std::span<const std::byte> bytes) {
  const std::string directory = environment_variable("TMPDIR").value_or("/var/tmp");  // /tmp is often in memory.
  const size_t size = bytes.size();
  if (!has_room_for(directory, size)) return nullptr;
  const int file = open(directory.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return nullptr;
  void* mapping = write_all(file, bytes) ? mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  if (mapping == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(mapping), [size](std::byte* start) { munmap(start, size); }};
}

void evict_mapped_file(std::span<const std::byte> mapping) {
  madvise(const_cast<std::byte*>(mapping.data()), mapping.size(), MADV_DONTNEED);
}

#else

std::shared_ptr<const std::byte> copy_to_mapped_file(std::span<const std::byte> /*bytes*/) { return nullptr; }
void evict_mapped_file(std::span<const std::byte> /*mapping*/) {}

#endif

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
