# An install script: copies glslang and SPIRV-Tools from PREFIX, stripped, beside the plugin in LIBDIR.
# They get private names, because a Vulkan driver in the same process may load the system's own SPIRV-Tools.
cmake_policy(VERSION 3.25...4.4)

file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${BUILT_PLUGIN} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_INCLUDE_REGEXES "^libglslang" "^libSPIRV" PRE_EXCLUDE_REGEXES ".")

cmake_path(ABSOLUTE_PATH LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE destination)
set(destination $ENV{DESTDIR}${destination})
cmake_path(GET BUILT_PLUGIN FILENAME plugin_name)
set(binaries ${destination}/${plugin_name})

function(patchelf)
  execute_process(COMMAND ${PREFIX}/bin/patchelf ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(renames "")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  string(REPLACE "lib" "libpumice-" private_name ${name})
  execute_process(COMMAND ${STRIP} ${library} -o ${destination}/${private_name} COMMAND_ERROR_IS_FATAL ANY)
  patchelf(--set-soname ${private_name} ${destination}/${private_name})
  list(APPEND binaries ${destination}/${private_name})
  list(APPEND renames --replace-needed ${name} ${private_name})
endforeach()

foreach(binary IN LISTS binaries)
  patchelf(${renames} ${binary})
  # This also drops the prefix, which conda-forge's compiler adds to every RPATH.
  patchelf(--force-rpath --set-rpath $ORIGIN ${binary})
endforeach()
