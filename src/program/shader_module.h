// One variant of one node's kernel, as the compiler hands it to the runtime.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace pumice::program {

// Numbers the shaders of one program. More appear as the program meets new sizes.
using ShaderId = uint32_t;

struct ShaderModule {
  ShaderId id = 0;
  std::string source;         // GLSL.
  std::string label;          // For GPU captures. It names the ONNX nodes and the variant.
  int subgroup_size = 0;      // 0 if any will do.
  bool is_divisible = false;  // Its grid is too much work for one submission, so it must be able to run in parts.
  // For each of the RangeFlags that it writes, the uses of fp16 that a raised flag would prove wrong.
  std::vector<ir::Narrowings> range_checks;
};

}  // namespace pumice::program
