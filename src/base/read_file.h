// Reads the files of caches, for which any failure is only a miss.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace pumice {

// Its bytes. Empty if it is missing, or longer than `max_bytes`. What cannot be read is left as zeros.
std::string read_file(const std::filesystem::path& path, uintmax_t max_bytes);

}  // namespace pumice
