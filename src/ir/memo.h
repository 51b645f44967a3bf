// Values by their hashes, in one flat table. Planning a new size asks it thousands of times, with cold caches.
#pragma once

#include <utility>
#include <vector>

#include "base/hash.h"

namespace pumice::ir {

template <typename Value>
class Memo {
 public:
  // Valid until the next `insert`.
  const Value* find(Digest hash) const {
    if (slots_.empty()) return nullptr;
    const Slot& slot = slots_[place_of(hash)];
    return slot.is_taken ? &slot.value : nullptr;
  }

  void insert(Digest hash, const Value& value) {
    if (2 * ++count_ > slots_.size()) grow();
    slots_[place_of(hash)] = {hash, value, true};
  }

  void clear() {
    slots_.assign(slots_.size(), {});
    count_ = 0;
  }

 private:
  struct Slot {
    Digest hash;
    Value value{};
    bool is_taken = false;
  };

  size_t place_of(Digest hash) const {
    const size_t mask = slots_.size() - 1;
    size_t place = hash.low & mask;
    while (slots_[place].is_taken && slots_[place].hash != hash) place = (place + 1) & mask;
    return place;
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.empty() ? 16 : 4 * slots_.size()))) {
      if (slot.is_taken) slots_[place_of(slot.hash)] = slot;
    }
  }

  std::vector<Slot> slots_;  // A power of two of them, at most half taken.
  size_t count_ = 0;
};

}  // namespace pumice::ir
