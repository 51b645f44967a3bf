#include "vulkan/glsl.h"

#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>
#include <glslang/build_info.h>

#include <iomanip>
#include <memory>
#include <sstream>

#include "base/error.h"

namespace pumice::vulkan {
namespace {

constexpr auto kMessages = static_cast<glslang_messages_t>(GLSLANG_MSG_SPV_RULES_BIT | GLSLANG_MSG_VULKAN_RULES_BIT);

// The lines of `source` that glslang's log blames. Both name them by the #line directives that `source` has.
std::string blamed_lines(const std::string& source, const std::string& log) {
  std::string excerpt;
  std::string file = "0";  // glslang's name for a source without any.
  long number = 1;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    if (std::string word; words >> word && word == "#line") {
      words >> number >> std::quoted(file);
      continue;
    }
    const std::string place = fmt::format("{}:{}:", file, number++);
    if (log.find("ERROR: " + place) != std::string::npos) excerpt += fmt::format("{} | {}\n", place, line);
  }
  return excerpt;
}

[[noreturn]] void fail_to_compile(const std::string& source, const std::string& log) {
  fail(Fault::kInternal, "internal error in Pumice: a shader does not compile (PUMICE_DUMP=dir saves it)\n{}{}", log,
       blamed_lines(source, log));
}

}  // namespace

std::vector<uint32_t> compile_glsl(const std::string& source) {
  static const bool initialised = glslang_initialize_process() != 0;
  ensure(initialised, "glslang starts");

  const glslang_input_t input{
      .language = GLSLANG_SOURCE_GLSL,
      .stage = GLSLANG_STAGE_COMPUTE,
      .client = GLSLANG_CLIENT_VULKAN,
      .client_version = GLSLANG_TARGET_VULKAN_1_2,
      .target_language = GLSLANG_TARGET_SPV,
      .target_language_version = GLSLANG_TARGET_SPV_1_5,
      .code = source.c_str(),
      .default_version = 460,
      .default_profile = GLSLANG_NO_PROFILE,
      .messages = kMessages,
      .resource = glslang_default_resource(),
  };
  const std::unique_ptr<glslang_shader_t, void (*)(glslang_shader_t*)> shader(glslang_shader_create(&input),
                                                                              glslang_shader_delete);
  // The parser preprocesses as it goes, so a separate pass would only read everything twice.
  glslang_shader_set_preprocessed_code(shader.get(), source.c_str());
  if (glslang_shader_parse(shader.get(), &input) == 0) {
    fail_to_compile(source, glslang_shader_get_info_log(shader.get()));
  }

  const std::unique_ptr<glslang_program_t, void (*)(glslang_program_t*)> program(glslang_program_create(),
                                                                                 glslang_program_delete);
  glslang_program_add_shader(program.get(), shader.get());
  if (glslang_program_link(program.get(), kMessages) == 0) {
    fail_to_compile(source, glslang_program_get_info_log(program.get()));
  }

  glslang_spv_options_t options{.disable_optimizer = true};
  glslang_program_SPIRV_generate_with_options(program.get(), GLSLANG_STAGE_COMPUTE, &options);
  std::vector<uint32_t> spirv(glslang_program_SPIRV_get_size(program.get()));
  glslang_program_SPIRV_get(program.get(), spirv.data());
  return spirv;
}

bool glsl_has_bfloat16() { return GLSLANG_VERSION_MAJOR >= 16; }

std::string glsl_compiler_version() {
  return fmt::format("glslang {}.{}.{}, SPIR-V 1.5", GLSLANG_VERSION_MAJOR, GLSLANG_VERSION_MINOR,
                     GLSLANG_VERSION_PATCH);
}

}  // namespace pumice::vulkan
