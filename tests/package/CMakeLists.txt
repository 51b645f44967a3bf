# The examples and the tests of the C API, built as an application would build them. `make test-package` runs this.
cmake_minimum_required(VERSION 3.25...4.4)
project(pumice_package_tests LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Werror)

add_subdirectory(../../examples examples)

find_package(Pumice REQUIRED)
find_package(Vulkan REQUIRED)
find_package(GTest CONFIG REQUIRED)
add_executable(c_api_test c_api_test.cc)
target_link_libraries(c_api_test PRIVATE Pumice::Pumice ort Vulkan::Vulkan GTest::gmock GTest::gtest_main)

if(WIN32)
  enable_language(C)
  set(CMAKE_C_STANDARD 99)
  add_library(late_release SHARED late_release.c)
  target_link_libraries(late_release PRIVATE Pumice::Pumice ort)
  add_executable(late_release_main late_release_main.c)
  target_link_libraries(late_release_main PRIVATE late_release)
endif()
