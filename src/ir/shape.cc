#include "ir/shape.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace pumice::ir {

Dim element_count(const Shape& shape) {
  Dim count = 1;
  for (const Dim& size : shape) count = count * size;
  return count;
}

bool is_static(const Shape& shape) {
  return std::ranges::all_of(shape, [](const Dim& size) { return size.constant().has_value(); });
}

Dim flatten(const Index& index, const Shape& shape) {
  ensure(index.size() == shape.size(), "an index has its tensor's rank");
  Dim position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = recombine(position * shape[axis] + index[axis]);
  return position;
}

Index unflatten(const Dim& position, const Shape& shape) {
  Index index(shape.size());
  const size_t outermost = std::ranges::find_if(shape, [](const Dim& size) { return size != 1; }) - shape.begin();
  Dim rest = position;
  for (size_t axis = shape.size(); axis-- > outermost;) {
    index[axis] = axis == outermost ? rest : mod(rest, shape[axis]);
    if (axis != outermost) rest = floor_div(rest, shape[axis]);
  }
  return index;
}

Index variables_over(const Shape& shape, int first) {
  Index variables;
  for (const Dim& size : shape) variables.push_back(Dim::variable(first++, size));
  return variables;
}

Shape extents_of(const Index& variables) {
  Shape extents;
  for (const Dim& variable : variables) extents.push_back(variable.constant() ? Dim(1) : variable.as_atom()->left);
  return extents;
}

std::vector<int> iota(size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Index without_constants(Index variables) {
  std::erase(variables, Dim(0));
  return variables;
}

}  // namespace pumice::ir
