// Assembles GLSL from skeletons: files that are ordinary GLSL but for three things.
//
//   #include "kernels/gemm/grid.glsl"    Another skeleton, by its path from src/. Each is included once.
//   #pragma parameter int THREADS, KEYS  Macros that C++ must define, and their type. `optional` may precede the type.
//   ${name}                              A hole, for code that C++ writes.
//
// The text has #line directives, so that an error from the shader compiler names the real file and line.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace pumice::kernels {

enum class MacroType : uint8_t {
  kBool,
  kInt,
  kSize,     // An index_t: a literal if the size is fixed, and otherwise a push constant.
  kAddress,  // Of memory on the device.
  kText,     // A type, an attribute or an expression.
};

// The code for each ${name}.
using Holes = std::map<std::string_view, std::string>;

// The skeletons of one shader. A breach of their contract with C++ is Fault::kInternal.
class Skeletons {
 public:
  using FileReader = std::string_view (*)(std::string_view path);
  explicit Skeletons(FileReader read) : read_(read) {}

  // The file's text, with what it includes. Every hole there must be among `holes`, and each of those must be used.
  std::string expand(std::string_view path, const Holes& holes = {});
  // Checks that the macros are exactly the parameters of the files that have been expanded.
  void check(const std::map<std::string_view, MacroType>& macros) const;

 private:
  struct Declaration {
    MacroType type{};
    bool is_optional = false;
    std::string place;  // As "file:line".
  };

  void append_file(std::string& text, std::string_view path, const Holes& holes, std::set<std::string_view>& used);
  void declare(std::string_view words, const std::string& place);

  FileReader read_;
  std::set<std::string, std::less<>> included_;
  std::map<std::string, Declaration, std::less<>> parameters_;
};

}  // namespace pumice::kernels
