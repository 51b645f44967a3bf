// The operating system, on Linux and on other POSIX systems.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "base/platform.h"

namespace pumice::platform {

namespace fs = std::filesystem;

namespace {

std::shared_ptr<const std::byte> map(int file, size_t size) {
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  if (mapping == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(mapping), [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<fs::path> environment_path(const char* name) { return environment_variable(name); }

std::optional<fs::path> user_cache_directory() {
  // The XDG Base Directory Specification says to ignore a relative path.
  if (fs::path given = environment_variable("XDG_CACHE_HOME").value_or(""); given.is_absolute()) return given;
  if (const auto home = environment_variable("HOME")) return fs::path(*home) / ".cache";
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

bool has_room_for(const fs::path& directory, size_t bytes) {
  std::error_code error;
  const uintmax_t available = fs::space(directory, error).available;
  rlimit largest_file{};  // Writing past it would raise a signal.
  return !error && available >= bytes + kDiskLeftForOthers && getrlimit(RLIMIT_FSIZE, &largest_file) == 0 &&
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
  auto mapping = write_all(file, bytes) ? map(file, size) : nullptr;
  close(file);
  return mapping;
}

void evict_mapped_file(std::span<const std::byte> mapping) {
  madvise(const_cast<std::byte*>(mapping.data()), mapping.size(), MADV_DONTNEED);
}

#else

std::shared_ptr<const std::byte> copy_to_mapped_file(std::span<const std::byte> /*bytes*/) { return nullptr; }
void evict_mapped_file(std::span<const std::byte> /*mapping*/) {}

#endif

std::shared_ptr<const std::byte> map_file(const fs::path& path, size_t size) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return nullptr;
  auto mapping = map(file, size);
  close(file);
  return mapping;
}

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

const char* why_driver_is_gone() {
  return "The GPU was opened before this process was forked, and cannot be used here. Spawn the process instead: in "
         "Python, multiprocessing.get_context(\"spawn\").";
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

const char* how_to_get_vulkan_loader() {
  return "On Debian and Ubuntu it is the package libvulkan1, and on Fedora vulkan-loader.";
}

const char* how_to_get_vulkan_driver() {
  return "Install or update the GPU vendor's driver (on Debian and Ubuntu, mesa-vulkan-drivers for AMD and Intel). In "
         "a container, pass the GPU in: --device /dev/dri, or --gpus all with NVIDIA_DRIVER_CAPABILITIES=all.";
}

std::optional<std::vector<DxgiAdapter>> dxgi_adapters() { return std::nullopt; }

void pin_library() {
  Dl_info self;
  if (dladdr(reinterpret_cast<void*>(&pin_library), &self) == 0) return;
  dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

fs::path library_path() {
  Dl_info self;
  std::error_code ignored;
  return dladdr(reinterpret_cast<void*>(&library_path), &self) != 0 ? fs::absolute(self.dli_fname, ignored) : "";
}

bool make_private_directory(const fs::path& path) {
  std::error_code ignored;  // What counts is the state found below, whoever made it.
  fs::create_directories(path.parent_path(), ignored);
  mkdir(path.c_str(), S_IRWXU);

  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid()) return false;
  // If others could write here, what is inside may be theirs. If they could only read, it is enough to stop that.
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return false;
  return (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 || chmod(path.c_str(), status.st_mode & S_IRWXU) == 0;
}

fs::path full_path(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  return error ? path : absolute;
}

std::vector<fs::path> files_in(const fs::path& directory) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator it(directory, error); !error && it != fs::directory_iterator(); it.increment(error))
    files.push_back(it->path());
  return files;
}

}  // namespace pumice::platform
