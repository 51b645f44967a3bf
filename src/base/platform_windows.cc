// The operating system, on Windows 10 and later.
// clang-format off: the others need this one first.
#include <windows.h>
// clang-format on
#include <aclapi.h>
#include <dxgi.h>
#include <fmt/format.h>
#include <sddl.h>

#include <algorithm>
#include <bit>
#include <random>
#include <string_view>
#include <system_error>

#include "base/platform.h"

namespace pumice::platform {
namespace {

namespace fs = std::filesystem;

constexpr DWORD kLongestPath = 32768;

template <auto kRelease>
struct Release {
  void operator()(void* object) const { kRelease(object); }
};
using Handle = std::unique_ptr<void, Release<&CloseHandle>>;
using LocalMemory = std::unique_ptr<void, Release<&LocalFree>>;

Handle open_file(const fs::path& path, DWORD access, DWORD sharing, DWORD disposition, DWORD flags) {
  const HANDLE file = CreateFileW(path.c_str(), access, sharing, nullptr, disposition, flags, nullptr);
  return Handle(file != INVALID_HANDLE_VALUE ? file : nullptr);
}

// Calls a function that fills a buffer and returns the text's length. Empty if it fails.
template <typename Function>
std::wstring text_from(const Function& function) {
  std::wstring text(MAX_PATH, L'\0');
  DWORD length = function(text.data(), MAX_PATH);
  if (length >= MAX_PATH) {
    text.resize(kLongestPath);
    length = function(text.data(), kLongestPath);
  }
  text.resize(length < kLongestPath ? length : 0);
  return text;
}

std::string to_utf8(std::wstring_view wide) {
  std::string text(3 * wide.size(), '\0');
  text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), text.data(),
                                  static_cast<int>(text.size()), nullptr, nullptr));
  return text;
}

void* symbol_of(HMODULE library, const char* name) {
  return library != nullptr ? reinterpret_cast<void*>(GetProcAddress(library, name)) : nullptr;
}

HMODULE this_library(DWORD flags) {
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, reinterpret_cast<LPCWSTR>(&this_library), &self);
  return self;
}

bool has_room_for(const fs::path& directory, size_t bytes) {
  ULARGE_INTEGER available{};
  return GetDiskFreeSpaceExW(directory.c_str(), &available, nullptr, nullptr) &&
         available.QuadPart >= bytes + kDiskLeftForOthers;
}

bool write_all(HANDLE file, std::span<const std::byte> bytes) {
  constexpr size_t kMaxBytesAtOnce = size_t{16} << 20;
  while (!bytes.empty()) {
    const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kMaxBytesAtOnce));
    DWORD written = 0;
    if (!WriteFile(file, bytes.data(), wanted, &written, nullptr) || written == 0) return false;
    bytes = bytes.subspan(written);
  }
  return true;
}

// A security descriptor by which this process's user owns a directory, and shares it only with the system.
LocalMemory private_descriptor() {
  HANDLE opened = nullptr;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &opened)) return nullptr;
  const Handle token(opened);
  struct {
    TOKEN_USER user;
    std::byte sid[SECURITY_MAX_SID_SIZE];
  } found{};
  DWORD size = 0;
  char* sid = nullptr;
  if (!GetTokenInformation(opened, TokenUser, &found, sizeof found, &size) ||
      !ConvertSidToStringSidA(found.user.User.Sid, &sid))
    return nullptr;
  const LocalMemory sid_owner(sid);

  // In SDDL: the owner, and a list that inherits nothing and gives both full access to all that is inside.
  const std::string text = fmt::format("O:{0}D:P(A;OICI;FA;;;{0})(A;OICI;FA;;;SY)", sid);
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  ConvertStringSecurityDescriptorToSecurityDescriptorA(text.c_str(), SDDL_REVISION_1, &descriptor, nullptr);
  return LocalMemory(descriptor);
}

// The system and the administrators are Windows' root: no access list keeps them out.
bool is_trusted(PSID sid, PSID user) {
  const auto is = [&](WELL_KNOWN_SID_TYPE type) { return IsWellKnownSid(sid, type); };
  return EqualSid(sid, user) || is(WinLocalSystemSid) || is(WinBuiltinAdministratorsSid) || is(WinCreatorOwnerSid) ||
         is(WinCreatorOwnerRightsSid);
}

// All that the list allows to anyone whom `user` does not trust.
ACCESS_MASK access_of_others(PACL list, PSID user) {
  if (list == nullptr) return GENERIC_ALL;  // As on a FAT disk.
  ACCESS_MASK access = 0;
  void* entry = nullptr;
  for (DWORD i = 0; GetAce(list, i, &entry); ++i) {
    auto* rule = static_cast<ACCESS_ALLOWED_ACE*>(entry);
    if (rule->Header.AceType == ACCESS_DENIED_ACE_TYPE) continue;
    if (rule->Header.AceType != ACCESS_ALLOWED_ACE_TYPE || !is_trusted(&rule->SidStart, user)) access |= rule->Mask;
  }
  return access;
}

std::shared_ptr<const std::byte> map(const std::shared_ptr<void>& file, size_t size) {
  const Handle mapping(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* view = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
  if (view == nullptr) return nullptr;
  return {static_cast<std::byte*>(view), [file](std::byte* start) { UnmapViewOfFile(start); }};
}

}  // namespace

// Not by getenv, which loses what is outside the system's code page.
std::optional<fs::path> environment_path(const char* name) {
  const fs::path wide_name = name;
  std::wstring value =
      text_from([&](wchar_t* text, DWORD size) { return GetEnvironmentVariableW(wide_name.c_str(), text, size); });
  if (value.empty()) return std::nullopt;
  return value;
}

std::optional<std::string> environment_variable(const char* name) {
  const auto value = environment_path(name);
  if (!value) return std::nullopt;
  return to_utf8(value->native());
}

std::optional<fs::path> user_cache_directory() { return environment_path("LOCALAPPDATA"); }

int usable_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  // A mask covers one group of at most 64 processors, and is empty for a process that spans several.
  return allowed != 0 ? std::popcount(allowed) : static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

void relax_cpu() { YieldProcessor(); }

int fork_generation() {
  static const auto is_exiting =
      reinterpret_cast<BOOLEAN(NTAPI*)()>(symbol_of(GetModuleHandleW(L"ntdll.dll"), "RtlDllShutdownInProgress"));
  return is_exiting != nullptr && is_exiting() ? 1 : 0;
}

const char* why_driver_is_gone() { return "The process is exiting, and the GPU can no longer be used."; }

void skip_exit_handlers_in_children() {}

void* vulkan_loader_symbol(const char* name) {
  // Beside the program or in the system's folder, and never in the current one.
  static const HMODULE loader = LoadLibraryExW(L"vulkan-1.dll", nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  return symbol_of(loader, name);
}

const char* how_to_get_vulkan_loader() { return how_to_get_vulkan_driver(); }

const char* how_to_get_vulkan_driver() {
  return "On Windows, Vulkan comes with the graphics driver. Install the latest one for this GPU from the site of AMD, "
         "Intel, NVIDIA or Qualcomm. Microsoft's Basic Display Adapter has no Vulkan, nor do most virtual machines.";
}

std::optional<std::vector<DxgiAdapter>> dxgi_adapters() {
  // Loaded only now, since only a program for DirectML asks.
  static const HMODULE dxgi = LoadLibraryExW(L"dxgi.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  const auto create_factory = reinterpret_cast<decltype(&CreateDXGIFactory1)>(symbol_of(dxgi, "CreateDXGIFactory1"));
  const auto release = [](IUnknown* object) { object->Release(); };
  using ComObject = std::unique_ptr<IUnknown, decltype(release)>;

  std::vector<DxgiAdapter> adapters;
  IDXGIFactory1* factory = nullptr;
  if (create_factory == nullptr || FAILED(create_factory(IID_PPV_ARGS(&factory)))) return adapters;
  const ComObject factory_owner(factory);
  IDXGIAdapter1* adapter = nullptr;
  for (UINT position = 0; SUCCEEDED(factory->EnumAdapters1(position, &adapter)); ++position) {
    const ComObject adapter_owner(adapter);
    DXGI_ADAPTER_DESC1 about{};
    adapter->GetDesc1(&about);
    adapters.push_back({to_utf8(about.Description), std::bit_cast<std::array<uint8_t, 8>>(about.AdapterLuid)});
  }
  return adapters;
}

void pin_library() { this_library(GET_MODULE_HANDLE_EX_FLAG_PIN); }

fs::path library_path() {
  const HMODULE self = this_library(GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
  return text_from([&](wchar_t* text, DWORD size) { return GetModuleFileNameW(self, text, size); });
}

// Not by std::filesystem::absolute, which under MinGW takes \\server\share for a folder on the current drive.
fs::path full_path(const fs::path& path) {
  const std::wstring full =
      text_from([&](wchar_t* text, DWORD size) { return GetFullPathNameW(path.c_str(), size, text, nullptr); });
  if (full.empty()) return path;
  // The prefix \\?\ lifts the limit of MAX_PATH, of which a directory must leave 12 characters for a file.
  if (full.size() < MAX_PATH - 12 || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

// Not by std::filesystem::directory_iterator, which under MinGW stops at MAX_PATH.
std::vector<fs::path> files_in(const fs::path& directory) {
  std::vector<fs::path> files;
  WIN32_FIND_DATAW entry{};
  const HANDLE first = FindFirstFileW(full_path(directory / "*").c_str(), &entry);
  if (first == INVALID_HANDLE_VALUE) return files;
  const std::unique_ptr<void, Release<&FindClose>> search(first);
  do {
    const std::wstring_view name = entry.cFileName;
    if (name != L"." && name != L"..") files.push_back(full_path(directory / name));
  } while (FindNextFileW(search.get(), &entry));
  return files;
}

bool make_private_directory(const fs::path& path) {
  const LocalMemory wanted = private_descriptor();
  PSID user = nullptr;
  BOOL is_default = FALSE;
  if (!wanted || !GetSecurityDescriptorOwner(wanted.get(), &user, &is_default)) return false;

  const fs::path full = full_path(path);
  std::error_code ignored;  // What counts is the state found below, whoever made it.
  fs::create_directories(full.parent_path(), ignored);
  SECURITY_ATTRIBUTES security{.nLength = sizeof security, .lpSecurityDescriptor = wanted.get()};
  CreateDirectoryW(full.c_str(), &security);

  constexpr DWORD kKind = FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT;  // A link could lead anywhere.
  if ((GetFileAttributesW(full.c_str()) & kKind) != FILE_ATTRIBUTE_DIRECTORY) return false;
  PSID owner = nullptr;
  PACL list = nullptr;
  PSECURITY_DESCRIPTOR found = nullptr;
  if (GetNamedSecurityInfoW(full.c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                            &owner, nullptr, &list, nullptr, &found) != ERROR_SUCCESS)
    return false;
  const LocalMemory found_owner(found);
  if (owner == nullptr || !is_trusted(owner, user)) return false;

  // If others could write here, what is inside may be theirs. If they could only read, it is enough to stop that.
  constexpr ACCESS_MASK kReading = FILE_GENERIC_READ | FILE_GENERIC_EXECUTE | GENERIC_READ | GENERIC_EXECUTE;
  const ACCESS_MASK access = access_of_others(list, user);
  if ((access & ~kReading) != 0) return false;
  return access == 0 ||
         SetFileSecurityW(full.c_str(), DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION, wanted.get());
}

std::shared_ptr<const std::byte> copy_to_mapped_file(std::span<const std::byte> bytes) {
  const fs::path directory = text_from([](wchar_t* text, DWORD size) { return GetTempPathW(size, text); });
  if (!has_room_for(full_path(directory), bytes.size())) return nullptr;
  std::random_device random;
  const fs::path path = full_path(directory / fmt::format("pumice-{:08x}{:08x}.tmp", random(), random()));
  // Not FILE_ATTRIBUTE_TEMPORARY, which asks to keep the contents in memory.
  const std::shared_ptr<void> file =
      open_file(path, GENERIC_READ | GENERIC_WRITE, /*sharing=*/0, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE);
  if (!file || !write_all(file.get(), bytes)) return nullptr;
  return map(file, bytes.size());
}

std::shared_ptr<const std::byte> map_file(const fs::path& path, size_t size) {
  const std::shared_ptr<void> file = open_file(path, GENERIC_READ, FILE_SHARE_READ, OPEN_EXISTING, 0);
  return file && size > 0 ? map(file, size) : nullptr;
}

// Unlocking pages that are not locked takes them out of the working set.
void evict_mapped_file(std::span<const std::byte> mapping) {
  VirtualUnlock(const_cast<std::byte*>(mapping.data()), mapping.size());
}

}  // namespace pumice::platform
