# Finds the libraries: pumice::dependencies for all code, ONNXRUNTIME_INCLUDE_DIR for src/ep.
# glslang sets this too, but later, which would change the flags and rebuild everything on the second configure.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(fmt 12 CONFIG REQUIRED)
find_package(glslang CONFIG REQUIRED)
if(glslang_VERSION VERSION_LESS 15.1)
  message(FATAL_ERROR "Pumice needs glslang 15.1 or later, and found ${glslang_VERSION}")
endif()
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(VulkanHeaders 1.3.255 CONFIG REQUIRED)
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h REQUIRED PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_path(VMA_INCLUDE_DIR vk_mem_alloc.h REQUIRED PATH_SUFFIXES vma)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(pumice::dependencies INTERFACE IMPORTED)
# src/base/fmt.cc compiles fmt.
get_target_property(fmt_include_dirs fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(pumice::dependencies INTERFACE ${fmt_include_dirs} ${VMA_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_compile_definitions(pumice::dependencies INTERFACE VK_NO_PROTOTYPES XXH_INLINE_ALL)
target_link_libraries(pumice::dependencies INTERFACE
  glslang::glslang
  glslang::glslang-default-resource-limits
  nlohmann_json::nlohmann_json
  Threads::Threads
  Vulkan::Headers
  ${CMAKE_DL_LIBS})
