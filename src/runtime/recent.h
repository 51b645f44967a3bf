// A bounded cache that forgets what was used longest ago.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <optional>
#include <utility>

namespace pumice::runtime {

template <typename Key, typename Value>
class Recent {
 public:
  explicit Recent(size_t capacity) : capacity_(capacity) {}

  Value* find(const Key& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  // If the cache is full, removes the oldest entry and returns its value for reuse.
  std::optional<Value> make_room() {
    if (entries_.size() < capacity_) return std::nullopt;
    std::optional<Value> oldest(std::move(entries_.back().second));
    places_.erase(entries_.back().first);
    entries_.pop_back();
    return oldest;
  }

  // Keeps the earlier value if the key has one.
  Value& insert(const Key& key, Value value) {
    if (Value* earlier = find(key)) return *earlier;
    make_room();
    entries_.emplace_front(key, std::move(value));
    places_[key] = entries_.begin();
    return entries_.front().second;
  }

  void clear() {
    places_.clear();
    entries_.clear();
  }

 private:
  using Entries = std::list<std::pair<Key, Value>>;
  size_t capacity_;
  Entries entries_;  // The most recent first.
  std::map<Key, typename Entries::iterator> places_;
};

}  // namespace pumice::runtime
