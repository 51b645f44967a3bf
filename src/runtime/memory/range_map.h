// Values attached to disjoint ranges of bytes, which may be cut anywhere.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

namespace pumice::runtime {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t bytes() const { return end - begin; }
  bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
};

// Both halves of a range that is cut keep its value. Ranges are never empty.
template <typename Value>
class RangeMap {
 public:
  struct Piece {
    Range range;
    Value value;
  };

  // What lies inside `range`, clipped to it, in order.
  std::vector<Piece> within(Range range) const {
    std::vector<Piece> found;
    for (auto it = pieces_.upper_bound(range.begin); it != pieces_.end() && it->second.range.overlaps(range); ++it) {
      const auto& [whole, value] = it->second;
      found.push_back({{std::max(whole.begin, range.begin), std::min(whole.end, range.end)}, value});
    }
    return found;
  }

  void assign(Range range, Value value) {
    erase(range);
    pieces_.emplace(range.end, Piece{range, std::move(value)});
  }

  void erase(Range range) {
    cut(range.begin);
    cut(range.end);
    pieces_.erase(pieces_.upper_bound(range.begin), pieces_.upper_bound(range.end));
  }

  // Removes, whole, each piece that overlaps `range` and whose value passes `condition`.
  template <typename Condition>
  void erase_overlapping_if(Range range, const Condition& condition) noexcept {
    for (auto it = pieces_.upper_bound(range.begin); it != pieces_.end() && it->second.range.overlaps(range);) {
      it = condition(it->second.value) ? pieces_.erase(it) : std::next(it);
    }
  }

  auto all() const { return std::views::values(pieces_); }
  bool empty() const { return pieces_.empty(); }
  void clear() { pieces_.clear(); }

 private:
  void cut(int64_t at) {
    const auto it = pieces_.upper_bound(at);
    if (it == pieces_.end() || it->second.range.begin >= at) return;
    pieces_.emplace_hint(it, at, Piece{{it->second.range.begin, at}, it->second.value});
    it->second.range.begin = at;
  }

  std::map<int64_t, Piece> pieces_;  // By their ends.
};

}  // namespace pumice::runtime
