# A script: writes OUTPUT, a C++ source that holds the text of each file in INPUTS, by its path from SOURCE_DIR.
set(entries "")
foreach(input IN LISTS INPUTS)
  cmake_path(RELATIVE_PATH input BASE_DIRECTORY ${SOURCE_DIR} OUTPUT_VARIABLE name)
  file(READ ${input} hex HEX)
  # Short, escaped pieces: any byte is safe in them, and MSVC limits the length of each piece.
  string(REGEX REPLACE "(..)" "\\\\x\\1" text "${hex}")
  string(REPLACE "\\x0a" "\\n\"\n      \"" text "${text}")
  string(APPEND entries "  if (path == \"${name}\") return\n      \"${text}\";\n")
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/embedded_glsl.cc.in ${OUTPUT} @ONLY)
