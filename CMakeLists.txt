cmake_minimum_required(VERSION 3.25...4.4)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
project(pumice VERSION ${version} LANGUAGES NONE)

option(PUMICE_BUILD_TESTS "Build the C++ tests" OFF)
set(PUMICE_FETCH_DEPENDENCIES NEVER CACHE STRING "When to fetch from conda-forge: NEVER, IF_MISSING or ALWAYS")

include(cmake/FetchDependencies.cmake)
enable_language(CXX)
include(cmake/Dependencies.cmake)
include(cmake/CompilerSettings.cmake)

# The core needs no ONNX Runtime, so the C++ tests link it alone.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cc)
file(GLOB_RECURSE ep_sources CONFIGURE_DEPENDS src/api/*.cc src/ep/*.cc)
list(REMOVE_ITEM core_sources ${ep_sources})
if(WIN32)
  list(FILTER core_sources EXCLUDE REGEX "_posix\\.cc$")
else()
  list(FILTER core_sources EXCLUDE REGEX "_windows\\.cc$")
endif()

file(GLOB_RECURSE headers CONFIGURE_DEPENDS src/*.h)
set(layers_checked ${PROJECT_BINARY_DIR}/generated/layers_checked)
add_custom_command(
  OUTPUT ${layers_checked}
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR}/src -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake
  COMMAND ${CMAKE_COMMAND} -E touch ${layers_checked}
  DEPENDS ${core_sources} ${ep_sources} ${headers} cmake/CheckLayers.cmake
  COMMENT "Checking the layers"
  VERBATIM)

file(GLOB_RECURSE glsl_sources CONFIGURE_DEPENDS src/*.glsl)
set(embedded_glsl ${PROJECT_BINARY_DIR}/generated/embedded_glsl.cc)
add_custom_command(
  OUTPUT ${embedded_glsl}
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR}/src "-DINPUTS=${glsl_sources}" -DOUTPUT=${embedded_glsl}
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedGlsl.cmake
  DEPENDS ${glsl_sources} cmake/EmbedGlsl.cmake cmake/embedded_glsl.cc.in
  COMMENT "Embedding GLSL"
  VERBATIM)

add_library(pumice_core OBJECT ${core_sources} ${embedded_glsl} ${layers_checked})
target_include_directories(pumice_core PUBLIC src include)
target_link_libraries(pumice_core PUBLIC pumice::dependencies)
target_precompile_headers(pumice_core PRIVATE cmake/precompiled.h)
# Only this file of the core has the version, so that a new one rebuilds little.
set_source_files_properties(src/engine/session_setup.cc PROPERTIES COMPILE_DEFINITIONS PUMICE_VERSION="${PROJECT_VERSION}")

add_library(onnxruntime_ep_pumice SHARED ${ep_sources} $<TARGET_OBJECTS:pumice_core>)
target_include_directories(onnxruntime_ep_pumice SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(onnxruntime_ep_pumice PRIVATE pumice_core)
target_compile_definitions(onnxruntime_ep_pumice PRIVATE PUMICE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(onnxruntime_ep_pumice PRIVATE cmake/precompiled.h)
if(LINUX)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(onnxruntime_ep_pumice PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(onnxruntime_ep_pumice PROPERTIES LINK_DEPENDS ${exports})
elseif(MINGW)
  # The names that MSVC gives, and none of MinGW's own DLLs to ship.
  set_target_properties(onnxruntime_ep_pumice PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
  target_link_options(onnxruntime_ep_pumice PRIVATE -static)
endif()

include(GNUInstallDirs)
set_target_properties(onnxruntime_ep_pumice PROPERTIES EXPORT_NAME Pumice INSTALL_RPATH_USE_LINK_PATH ON)
if(SKBUILD)
  # A wheel has no use for an import library.
  install(TARGETS onnxruntime_ep_pumice LIBRARY DESTINATION . RUNTIME DESTINATION .
          ARCHIVE COMPONENT import_library EXCLUDE_FROM_ALL)
else()
  include(cmake/InstallPackage.cmake)
endif()
if(PUMICE_FETCHED_PREFIX)
  include(cmake/InstallNotices.cmake)
  if(LINUX)
    include(cmake/BundleDependencies.cmake)
  endif()
endif()

if(PUMICE_BUILD_TESTS)
  find_package(GTest 1.12 CONFIG REQUIRED)
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/cpp/*.cc)
  add_executable(pumice_tests ${test_sources} $<TARGET_OBJECTS:pumice_core>)
  target_link_libraries(pumice_tests PRIVATE pumice_core GTest::gmock GTest::gtest_main)
  target_precompile_headers(pumice_tests PRIVATE cmake/precompiled.h <gmock/gmock.h> <gtest/gtest.h>)
  enable_testing()
  add_test(NAME pumice_tests COMMAND pumice_tests)
endif()
