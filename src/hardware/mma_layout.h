// Reads, writes and takes apart the layouts of matrix units, which device_profile.h defines.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "hardware/device_profile.h"

namespace pumice {

// The bits that are along an axis, in the order of their places.
AxisBits along(const AxisBits& bits, MatrixAxis axis);
// How many coordinates they span.
int span_of(const AxisBits& bits, MatrixAxis axis);
// The bits `from`, 2 * `from` and so on of a coordinate that is below `end`.
AxisBits bits_of(MatrixAxis axis, int end, int from = 1);
// Without those that only duplicate.
AxisBits distinct(AxisBits bits);
// What a number stands for along an axis, if its bits mean `bits`.
int coordinate(const AxisBits& bits, MatrixAxis axis, int number);

MatrixShape shape_of(const MmaLayout& layout);
int lanes_of(const MmaLayout& layout);
// Whether each element of each matrix has a place, and only operands are duplicated.
bool is_consistent(const MmaLayout& layout);
// The same instruction seen as the transposed product, in which the operands change sides.
MmaLayout transposed(const MmaLayout& layout);

// A fragment's layout, from the row-major positions that each lane in turn found in its elements. Nothing if no linear
// layout explains them.
std::optional<FragmentLayout> infer_layout(std::span<const int> positions, int lanes, MatrixAxis rows,
                                           MatrixAxis columns, int column_count);

// Lanes and then elements, the lowest bit first, with "-" for a duplicate: "m1 m2 m4 m8 - | k1 k2 k4 k8".
std::string to_text(const FragmentLayout& layout);
FragmentLayout fragment_layout_from_text(std::string_view text);

// For tests, which cannot probe a GPU that the machine lacks. Rejects a name that is not in docs/debugging.md.
MmaLayout mma_layout_named(std::string_view name);

}  // namespace pumice
