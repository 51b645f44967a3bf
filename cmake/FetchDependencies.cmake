# Fetches the libraries and a compiler from conda-forge as PUMICE_FETCH_DEPENDENCIES says, and then sets
# PUMICE_FETCHED_PREFIX. It takes all or nothing, so a fetched build is always the combination that we test.

function(pumice_system_has_dependencies result)
  set(${result} FALSE PARENT_SCOPE)
  # Headers rather than find_package, which would need a compiler and would cache a partial answer.
  foreach(header fmt/format.h glslang/Public/resource_limits_c.h nlohmann/json.hpp onnxruntime_ep_c_api.h
                 vk_mem_alloc.h vulkan/vulkan_core.h xxhash.h)
    unset(directory)
    find_path(directory ${header} NO_CACHE PATH_SUFFIXES onnxruntime onnxruntime/core/session vma)
    if(NOT directory)
      return()
    endif()
  endforeach()
  include(CheckLanguage)
  check_language(CXX)
  if(CMAKE_CXX_COMPILER)
    set(${result} TRUE PARENT_SCOPE)
  endif()
endfunction()

function(pumice_install_conda_prefix prefix)
  set(stamp ${prefix}/.ready)
  if(NOT ${PROJECT_SOURCE_DIR}/pyproject.toml IS_NEWER_THAN ${stamp})
    return()
  endif()
  message(STATUS "Fetching the libraries and a compiler from conda-forge")
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/conda_prefix.py ${prefix} headers toolchain
    COMMAND_ERROR_IS_FATAL ANY)
  file(TOUCH ${stamp})
endfunction()

if(NOT PUMICE_FETCH_DEPENDENCIES MATCHES "^(NEVER|IF_MISSING|ALWAYS)$")
  message(FATAL_ERROR "PUMICE_FETCH_DEPENDENCIES is ${PUMICE_FETCH_DEPENDENCIES}; use NEVER, IF_MISSING or ALWAYS")
elseif(PUMICE_FETCH_DEPENDENCIES STREQUAL "NEVER")
  return()
elseif(PUMICE_FETCH_DEPENDENCIES STREQUAL "IF_MISSING")
  pumice_system_has_dependencies(system_has_dependencies)
  if(system_has_dependencies)
    return()
  endif()
endif()

if(NOT LINUX)
  message(FATAL_ERROR "Dependencies are fetched only on Linux. Install them as docs/building.md describes.")
endif()

set(PUMICE_FETCHED_PREFIX ${PROJECT_BINARY_DIR}/conda)
pumice_install_conda_prefix(${PUMICE_FETCHED_PREFIX})
list(PREPEND CMAKE_PREFIX_PATH ${PUMICE_FETCHED_PREFIX})
set(CMAKE_CXX_COMPILER ${PUMICE_FETCHED_PREFIX}/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
