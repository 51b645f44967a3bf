# Cross-compiles for Windows with the MinGW that toolchain.py fetches.
cmake_path(SET toolchain NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/windows/toolchain)

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER ${toolchain}/bin/x86_64-w64-mingw32-gcc)
set(CMAKE_CXX_COMPILER ${toolchain}/bin/x86_64-w64-mingw32-g++)
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)

# What tools/dev points CMake to is for Linux.
set(CMAKE_FIND_USE_CMAKE_ENVIRONMENT_PATH OFF)
list(APPEND CMAKE_FIND_ROOT_PATH ${toolchain})
list(APPEND CMAKE_PREFIX_PATH ${toolchain})
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
