# Defines Pumice::Pumice: the plugin, and the header of its C API.
if(TARGET Pumice::Pumice)
  return()
endif()

find_path(Pumice_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include Include)
if(NOT Pumice_VULKAN_INCLUDE_DIR)
  set(Pumice_FOUND FALSE)
  set(Pumice_NOT_FOUND_MESSAGE "pumice.h needs the Vulkan headers (libvulkan-dev on Debian and Ubuntu, the Vulkan SDK on Windows)")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/PumiceTargets.cmake)
set_property(TARGET Pumice::Pumice APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${Pumice_VULKAN_INCLUDE_DIR})
