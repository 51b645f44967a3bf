# Makes an installed plugin independent of PUMICE_FETCHED_PREFIX, and installs the notices for all that it holds.

# The fetched compiler's libstdc++ is newer than that of most systems.
target_link_options(onnxruntime_ep_pumice PRIVATE -static-libstdc++)

install(CODE "
  set(PREFIX \"${PUMICE_FETCHED_PREFIX}\")
  set(BUILT_PLUGIN \"$<TARGET_FILE:onnxruntime_ep_pumice>\")
  set(STRIP \"${CMAKE_STRIP}\")
  set(LIBDIR \"${CMAKE_INSTALL_LIBDIR}\")")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/InstallShaderCompiler.cmake)

foreach(package fmt glslang libstdc++ libvulkan-headers nlohmann_json onnxruntime-cpp spirv-tools
                vulkan-memory-allocator xxhash)
  # build-ci has the notices for ONNX Runtime's binary, of which we ship nothing.
  install(DIRECTORY ${PUMICE_FETCHED_PREFIX}/share/licenses/${package} DESTINATION licenses
          PATTERN build-ci EXCLUDE)
endforeach()
