#include "hardware/mma_layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <iterator>
#include <sstream>

#include "base/error.h"

namespace pumice {
namespace {

using enum MatrixAxis;

// More than any instruction has, and few enough that no count overflows.
constexpr size_t kMostBits = 7;

AxisBits all_bits(const FragmentLayout& layout) {
  AxisBits all = layout.lanes;
  all.insert(all.end(), layout.elements.begin(), layout.elements.end());
  return all;
}

FragmentLayout with_m_and_n_swapped(FragmentLayout layout) {
  for (AxisBits* bits : {&layout.lanes, &layout.elements}) {
    for (AxisBit& bit : *bits) {
      if (bit.axis == kM || bit.axis == kN) bit.axis = bit.axis == kM ? kN : kM;
    }
  }
  return layout;
}

struct NamedLayout {
  std::string_view name, left, right, sums;
};

// Each has the name of an architecture. NVIDIA's is that of mma.sync.m16n8k16 in the PTX manual, twice over along N,
// with the elements as driver 580 numbers them. The others are what Mesa's radv_nir_lower_cooperative_matrix.c and
// brw_nir_lower_cooperative_matrix.c make.
constexpr auto kNamedLayouts = std::to_array<NamedLayout>({
    {"hopper", "k2 k4 m1 m2 m4 | k1 k8 m8", "k2 k4 n1 n2 n4 | k1 k8 n8", "n2 n4 m1 m2 m4 | n1 n8 m8"},
    {"rdna3", "m1 m2 m4 m8 - | k1 k2 k4 k8", "n1 n2 n4 n8 - | k1 k2 k4 k8", "n1 n2 n4 n8 m1 | m2 m4 m8"},
    {"rdna4", "m1 m2 m4 m8 k8 | k1 k2 k4", "n1 n2 n4 n8 k8 | k1 k2 k4", "n1 n2 n4 n8 m8 | m1 m2 m4"},
    {"xe2", "k2 k4 k8 m1 | k1 m2 m4", "n1 n2 n4 n8 | k1 k2 k4 k8", "n1 n2 n4 n8 | m1 m2 m4"},
});

}  // namespace

AxisBits along(const AxisBits& bits, MatrixAxis axis) {
  AxisBits found;
  std::ranges::copy_if(bits, std::back_inserter(found), [&](const AxisBit& bit) { return bit.axis == axis; });
  std::ranges::sort(found);
  return found;
}

int span_of(const AxisBits& bits, MatrixAxis axis) { return 1 << std::ranges::count(bits, axis, &AxisBit::axis); }

AxisBits bits_of(MatrixAxis axis, int end, int from) {
  AxisBits bits;
  for (int place = from; place < end; place *= 2) bits.push_back({axis, place});
  return bits;
}

AxisBits distinct(AxisBits bits) {
  std::erase(bits, AxisBit{});
  return bits;
}

int coordinate(const AxisBits& bits, MatrixAxis axis, int number) {
  int sum = 0;
  for (const AxisBit& bit : bits) {
    if (bit.axis == axis && number % 2 != 0) sum += bit.place;
    number /= 2;
  }
  return sum;
}

MatrixShape shape_of(const MmaLayout& layout) {
  const auto size = [](const FragmentLayout& of, MatrixAxis axis) {
    return span_of(of.lanes, axis) * span_of(of.elements, axis);
  };
  return {size(layout.sums, kM), size(layout.sums, kN), size(layout.left, kK)};
}

int lanes_of(const MmaLayout& layout) { return 1 << layout.sums.lanes.size(); }

bool is_consistent(const MmaLayout& layout) {
  const auto covers = [&](const FragmentLayout& fragment, AxisBits wanted, const AxisBits& more) {
    wanted.insert(wanted.end(), more.begin(), more.end());
    return fragment.lanes.size() == layout.sums.lanes.size() && distinct(fragment.elements) == fragment.elements &&
           std::ranges::is_permutation(distinct(all_bits(fragment)), wanted);
  };
  const auto [m, n, k] = shape_of(layout);
  return covers(layout.left, bits_of(kM, m), bits_of(kK, k)) && covers(layout.right, bits_of(kK, k), bits_of(kN, n)) &&
         covers(layout.sums, bits_of(kM, m), bits_of(kN, n)) && distinct(layout.sums.lanes) == layout.sums.lanes;
}

MmaLayout transposed(const MmaLayout& layout) {
  return {with_m_and_n_swapped(layout.right), with_m_and_n_swapped(layout.left), with_m_and_n_swapped(layout.sums)};
}

std::optional<FragmentLayout> infer_layout(std::span<const int> positions, int lanes, MatrixAxis rows,
                                           MatrixAxis columns, int column_count) {
  const auto elements = static_cast<int>(positions.size()) / lanes;
  if (!std::has_single_bit(static_cast<unsigned>(elements))) return std::nullopt;
  const auto bit_at = [&](int index) {
    const int position = positions[index];
    if (position == 0) return AxisBit{};
    return position < column_count ? AxisBit{columns, position} : AxisBit{rows, position / column_count};
  };
  FragmentLayout layout;
  for (int lane = 1; lane < lanes; lane *= 2) layout.lanes.push_back(bit_at(lane * elements));
  for (int element = 1; element < elements; element *= 2) layout.elements.push_back(bit_at(element));

  for (int index = 0; index < std::ssize(positions); ++index) {
    const auto at = [&](MatrixAxis axis) {
      return coordinate(layout.lanes, axis, index / elements) + coordinate(layout.elements, axis, index % elements);
    };
    if (positions[index] != at(rows) * column_count + at(columns)) return std::nullopt;
  }
  return layout;
}

std::string to_text(const FragmentLayout& layout) {
  std::vector<std::string> words;
  const auto word = [](const AxisBit& bit) {
    return bit.axis == kNone ? "-" : fmt::format("{}{}", static_cast<char>(bit.axis), bit.place);
  };
  std::ranges::transform(layout.lanes, std::back_inserter(words), word);
  words.emplace_back("|");
  std::ranges::transform(layout.elements, std::back_inserter(words), word);
  return fmt::format("{}", fmt::join(words, " "));
}

FragmentLayout fragment_layout_from_text(std::string_view text) {
  FragmentLayout layout;
  AxisBits* bits = &layout.lanes;
  std::istringstream words{std::string(text)};
  for (std::string word; words >> word;) {
    if (word == "|") {
      bits = &layout.elements;
      continue;
    }
    AxisBit& bit = bits->emplace_back(AxisBit{static_cast<MatrixAxis>(word.front())});
    const char* end = word.data() + word.size();
    const bool is_bit = word.find_first_of("mnk") == 0 && std::from_chars(&word[1], end, bit.place).ptr == end;
    if ((!is_bit && word != "-") || bits->size() > kMostBits) reject("'{}' is no layout of a matrix", text);
  }
  return layout;
}

MmaLayout mma_layout_named(std::string_view name) {
  const auto found = std::ranges::find(kNamedLayouts, name, &NamedLayout::name);
  if (found == kNamedLayouts.end()) reject("no layout of matrix units is named '{}'", name);
  return {fragment_layout_from_text(found->left), fragment_layout_from_text(found->right),
          fragment_layout_from_text(found->sums)};
}

}  // namespace pumice
