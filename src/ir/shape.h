// Shapes, and indices into them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/dim.h"

namespace pumice::ir {

using Shape = std::vector<Dim>;
using Index = std::vector<Dim>;

Dim element_count(const Shape& shape);
bool is_static(const Shape& shape);

// Between an index and its row-major position.
Dim flatten(const Index& index, const Shape& shape);
Index unflatten(const Dim& position, const Shape& shape);

// One variable for each axis, numbered from `first`.
Index variables_over(const Shape& shape, int first = 0);
// The extent of each variable. A constant counts as a variable with one value.
Shape extents_of(const Index& variables);
// Leaves out the loops over axes of size 1.
Index without_constants(Index variables);

// The values at the given places.
template <typename T>
std::vector<T> select(const std::vector<T>& values, std::span<const int> places) {
  std::vector<T> selected;
  selected.reserve(places.size());
  for (const int place : places) selected.push_back(values[place]);
  return selected;
}

template <typename T>
std::vector<T> join(std::vector<T> head, const std::vector<T>& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

// The values from `begin` up to `end`, or to the last.
template <typename T>
std::vector<T> slice(const std::vector<T>& values, size_t begin, size_t end = SIZE_MAX) {
  return {values.begin() + begin, end == SIZE_MAX ? values.end() : values.begin() + end};
}

// 0, 1, ..., count - 1.
std::vector<int> iota(size_t count);

}  // namespace pumice::ir
