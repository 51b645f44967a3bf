# A project of its own, which uses an installed Pumice. docs/c-api.md says how to build it.
cmake_minimum_required(VERSION 3.25...4.4)
project(pumice_examples LANGUAGES C CXX)
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 20)

find_package(Pumice 0.1 REQUIRED)
find_package(Vulkan REQUIRED)

add_executable(dense_layer dense_layer.c)
target_link_libraries(dense_layer PRIVATE Pumice::Pumice)

add_executable(upscale_frames upscale_frames.cc)
target_link_libraries(upscale_frames PRIVATE Pumice::Pumice Vulkan::Vulkan)

# The others need ONNX Runtime, of which not every distribution has a CMake package.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime)
if(NOT ONNXRUNTIME_INCLUDE_DIR OR NOT ONNXRUNTIME_LIBRARY)
  message(STATUS "ONNX Runtime was not found, so only the examples of the graph API are built")
  return()
endif()
add_library(ort INTERFACE)
target_include_directories(ort SYSTEM INTERFACE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(ort INTERFACE ${ONNXRUNTIME_LIBRARY})

add_executable(inference inference.cc)
target_link_libraries(inference PRIVATE Pumice::Pumice ort)

add_executable(own_device own_device.cc)
target_link_libraries(own_device PRIVATE Pumice::Pumice ort Vulkan::Vulkan)
