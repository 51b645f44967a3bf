#include "kernels/codegen/skeleton.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "gpu_fixture.h"
#include "vulkan/glsl.h"

namespace pumice::kernels {
namespace {

using test::fails_with;

std::string_view read(std::string_view path) {
  if (path == "common.glsl")
    return "#pragma parameter int THREADS, KEYS  // A remark.\nint twice(int x) { return 2 * x; }\n";
  return R"(#include "common.glsl"
#include "common.glsl"
#pragma parameter optional size ROWS
#if 0
${skipped}
#endif
void main() {
  ${body}
  int y = ${last};
}
)";
}

std::string shader_with(const std::string& body, const std::string& last) {
  return "#version 460\n#extension GL_GOOGLE_cpp_style_line_directive : require\n" +
         Skeletons(read).expand("main.glsl", {{"skipped", "a\nb\nc"}, {"body", body}, {"last", last}});
}

TEST(Skeletons, IncludeAFileOnce) { EXPECT_FALSE(vulkan::compile_glsl(shader_with("", "twice(1)")).empty()); }

TEST(Skeletons, ErrorsNameTheRealFileAndLine) {
  for (const char* body : {"", "int a;\nint b;\nint c;"}) {
    EXPECT_THAT([&] { vulkan::compile_glsl(shader_with(body, "missing")); },
                fails_with(Fault::kInternal, "main.glsl:9: |   int y = missing;"));
  }
  EXPECT_THAT([] { vulkan::compile_glsl(shader_with("int a;\nint b = missing;", "0")); },
              fails_with(Fault::kInternal, "main.glsl:8: generated:2: |   int b = missing;"));
}

TEST(Skeletons, HolesMatchExactly) {
  EXPECT_THAT([] { Skeletons(read).expand("main.glsl", {{"skipped", ""}}); },
              fails_with(Fault::kInternal, "main.glsl:8: nothing fills the hole 'body'"));
  EXPECT_THAT([] { Skeletons(read).expand("common.glsl", {{"body", ""}}); },
              fails_with(Fault::kInternal, "has no hole 'body'"));
}

TEST(Skeletons, ParametersMatchExactly) {
  using enum MacroType;
  Skeletons skeletons(read);
  skeletons.expand("main.glsl", {{"skipped", ""}, {"body", ""}, {"last", ""}});
  skeletons.check({{"THREADS", kInt}, {"KEYS", kInt}});
  skeletons.check({{"THREADS", kInt}, {"KEYS", kInt}, {"ROWS", kSize}});
  EXPECT_THAT([&] { skeletons.check({{"THREADS", kInt}}); },
              fails_with(Fault::kInternal, "common.glsl:1: nothing defines KEYS"));
  EXPECT_THAT(([&] { skeletons.check({{"THREADS", kInt}, {"KEYS", kSize}}); }),
              fails_with(Fault::kInternal, "KEYS is declared int, but defined as size"));
  EXPECT_THAT(([&] { skeletons.check({{"THREADS", kInt}, {"KEYS", kInt}, {"THREDS", kInt}}); }),
              fails_with(Fault::kInternal, "THREDS: no skeleton"));
}

}  // namespace
}  // namespace pumice::kernels
