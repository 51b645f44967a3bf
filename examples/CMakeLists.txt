# A project of its own, which uses an installed Pumice. docs/c-api.md says how to build it.
cmake_minimum_required(VERSION 3.25...4.4)
project(pumice_examples LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(Pumice 0.1 REQUIRED)
find_package(Vulkan REQUIRED)

# Not every distribution of ONNX Runtime has a CMake package.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h REQUIRED PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
add_library(ort INTERFACE)
target_include_directories(ort SYSTEM INTERFACE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(ort INTERFACE ${ONNXRUNTIME_LIBRARY})

add_executable(inference inference.cc)
target_link_libraries(inference PRIVATE Pumice::Pumice ort)

add_executable(own_device own_device.cc)
target_link_libraries(own_device PRIVATE Pumice::Pumice ort Vulkan::Vulkan)
