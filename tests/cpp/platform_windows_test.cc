// What only Windows has: access lists, and several ways to spell a path.
#ifdef _WIN32

// clang-format off: the others need this one first.
#include <windows.h>
// clang-format on
#include <sddl.h>

#include <string>

#include "base/platform.h"
#include "gpu_fixture.h"

namespace pumice::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// In SDDL, where WD stands for everyone.
std::string access_list_of(const std::filesystem::path& path) {
  alignas(void*) std::array<std::byte, 1024> descriptor{};
  DWORD size = 0;
  EXPECT_TRUE(GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), descriptor.size(), &size));
  char* text = nullptr;
  ConvertSecurityDescriptorToStringSecurityDescriptorA(descriptor.data(), SDDL_REVISION_1, DACL_SECURITY_INFORMATION,
                                                       &text, nullptr);
  std::string list = text;
  LocalFree(text);
  return list;
}

void allow_everyone(const std::filesystem::path& path, const std::string& rights) {
  const std::string list = access_list_of(path) + "(A;;" + rights + ";;;WD)";
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  ConvertStringSecurityDescriptorToSecurityDescriptorA(list.c_str(), SDDL_REVISION_1, &descriptor, nullptr);
  EXPECT_TRUE(SetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, descriptor));
  LocalFree(descriptor);
}

TEST(Windows, APrivateDirectoryIsOneThatOthersCouldNeverWrite) {
  const TemporaryDirectory parent;
  const auto path = parent.path / "new" / "private";
  ASSERT_TRUE(platform::make_private_directory(path));
  EXPECT_THAT(access_list_of(path), Not(HasSubstr("WD)")));

  allow_everyone(path, "FR");
  ASSERT_THAT(access_list_of(path), HasSubstr("WD)"));
  EXPECT_TRUE(platform::make_private_directory(path));
  EXPECT_THAT(access_list_of(path), Not(HasSubstr("WD)")));

  allow_everyone(path, "FA");
  EXPECT_FALSE(platform::make_private_directory(path));
}

TEST(Windows, OnlyALongPathGetsThePrefix) {
  const auto full = [](const std::wstring& path) { return platform::full_path(path).native(); };
  const std::wstring name(250, L'n');
  EXPECT_EQ(full(L"C:/a/../b"), LR"(C:\b)");
  EXPECT_EQ(full(LR"(\\server\share\a)"), LR"(\\server\share\a)");
  EXPECT_EQ(full(L"C:/a/../" + name), LR"(\\?\C:\)" + name);
  EXPECT_EQ(full(LR"(\\server\share\)" + name), LR"(\\?\UNC\server\share\)" + name);
  EXPECT_EQ(full(LR"(\\?\C:\)" + name), LR"(\\?\C:\)" + name);
  EXPECT_TRUE(platform::full_path({}).empty());
}

}  // namespace
}  // namespace pumice::test

#endif
