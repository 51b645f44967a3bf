# Makes an installed plugin independent of PUMICE_FETCHED_PREFIX.

# The fetched compiler's libstdc++ is newer than that of most systems.
target_link_options(onnxruntime_ep_pumice PRIVATE -static-libstdc++)

install(CODE "
  set(PREFIX \"${PUMICE_FETCHED_PREFIX}\")
  set(BUILT_PLUGIN \"$<TARGET_FILE:onnxruntime_ep_pumice>\")
  set(STRIP \"${CMAKE_STRIP}\")
  set(LIBDIR \"${CMAKE_INSTALL_LIBDIR}\")")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/InstallShaderCompiler.cmake)
