#include "compiler/memory_plan.h"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <set>
#include <utility>

#include "base/numbers.h"
#include "ir/shape.h"

namespace pumice::compiler {
namespace {

// A best-fit allocator. When no gap is large enough, the arena grows at its end.
class Arena {
 public:
  int64_t take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const auto last = by_offset_.rbegin();
      const int64_t offset = last != by_offset_.rend() && last->first + last->second == size_ ? last->first : size_;
      if (offset != size_) remove(offset);
      size_ = offset + bytes;
      return offset;
    }
    const auto [room, offset] = *fit;
    remove(offset);
    if (room > bytes) add(offset + bytes, room - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      const auto [start, length] = *std::prev(before);
      if (start + length == offset) {
        offset = start;
        bytes += remove(start);
      }
    }
    add(offset, bytes);
  }

  int64_t size() const { return size_; }

 private:
  void add(int64_t offset, int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  int64_t remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::pmr::monotonic_buffer_resource nodes_;
  // The free gaps, indexed in two ways.
  std::pmr::map<int64_t, int64_t> by_offset_{&nodes_};
  std::pmr::set<std::pair<int64_t, int64_t>> by_size_{&nodes_};
  int64_t size_ = 0;
};

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> lifetimes) {
  std::vector<int> starts = ir::iota(lifetimes.size());
  std::erase_if(starts, [&](int i) { return lifetimes[i].bytes == 0; });
  std::vector<int> ends = starts;
  std::ranges::stable_sort(starts, {}, [&](int i) { return std::pair(lifetimes[i].first_level, -lifetimes[i].bytes); });
  std::ranges::stable_sort(ends, {}, [&](int i) { return lifetimes[i].last_level; });
  const auto padded = [&](int i) { return round_up(lifetimes[i].bytes, kMemoryAlignment); };

  MemoryPlan plan{.offsets = std::vector<int64_t>(lifetimes.size())};
  Arena arena;
  auto ending = ends.begin();
  for (const int starting : starts) {
    for (; lifetimes[*ending].last_level < lifetimes[starting].first_level; ++ending) {
      arena.give_back(plan.offsets[*ending], padded(*ending));
    }
    plan.offsets[starting] = arena.take(padded(starting));
  }
  plan.bytes = arena.size();
  return plan;
}

}  // namespace pumice::compiler
