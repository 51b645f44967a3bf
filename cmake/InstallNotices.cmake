# Installs the notices for all that the plugin holds from PUMICE_FETCHED_PREFIX.
set(packages fmt glslang libstdc++ libvulkan-headers nlohmann_json onnxruntime-cpp vulkan-memory-allocator xxhash)
if(MINGW)
  list(APPEND packages mingw-w64-ucrt-x86_64-crt-git mingw-w64-ucrt-x86_64-winpthreads-git)
else()
  list(APPEND packages spirv-tools)
endif()

foreach(package IN LISTS packages)
  # build-ci has the notices for ONNX Runtime's binary, of which we ship nothing.
  install(DIRECTORY ${PUMICE_FETCHED_PREFIX}/share/licenses/${package} DESTINATION licenses
          PATTERN build-ci EXCLUDE)
endforeach()
