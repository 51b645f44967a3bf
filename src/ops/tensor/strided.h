// Tensors that lie in an application's buffer with strides of their own, such as a frame with a row pitch.
//
// Such a tensor becomes a flat input or output, and a view that fusion moves into the kernels beside it. Sizes that may
// change from run to run must be symbols, and only an input's axes are. So they come as the axes of an empty input, its
// *extents*: [0, sizes..., strides...].
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/model.h"

namespace pumice::ops {

// All in elements.
struct StridedForm {
  int64_t offset = 0;
  // A stride that is compiled in, or else 0.
  std::vector<int64_t> fixed_strides;
  // Of each of the others: a number that divides it, which keeps vectors aligned. Its extent counts those.
  std::vector<int64_t> stride_units;
  auto operator<=>(const StridedForm&) const = default;
};

// Both add an input for the extents, after all the others. An output's sizes there are not used.
void read_strided(Model& model, size_t input, const StridedForm& form);
void write_strided(Model& model, size_t output, const StridedForm& form);

std::vector<int64_t> extents_shape(const StridedForm& form, std::span<const int64_t> sizes,
                                   std::span<const int64_t> strides);

}  // namespace pumice::ops
