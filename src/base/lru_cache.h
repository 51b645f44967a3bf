// A bounded cache that evicts its least recently used (LRU) entry.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <optional>
#include <utility>

namespace pumice {

// It holds at most `capacity` entries, whose weights add up to at most `max_weight` unless there is only one.
template <typename Key, typename Value>
class LruCache {
 public:
  LruCache(size_t capacity, size_t max_weight) : capacity_(capacity), max_weight_(max_weight) {}

  bool empty() const { return entries_.empty(); }

  Value* find(const Key& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  // Removes the oldest entries until one of this weight fits, and returns the last of their values for reuse.
  std::optional<Value> make_room(size_t weight) {
    std::optional<Value> removed;
    while (!entries_.empty() && (entries_.size() >= capacity_ || weight_ + weight > max_weight_)) {
      Entry& oldest = entries_.back();
      removed = std::move(oldest.value);
      weight_ -= oldest.weight;
      places_.erase(oldest.key);
      entries_.pop_back();
    }
    return removed;
  }

  // Keeps the earlier value if the key has one.
  Value& insert(const Key& key, Value value, size_t weight) {
    if (Value* earlier = find(key)) return *earlier;
    make_room(weight);
    entries_.push_front({key, std::move(value), weight});
    weight_ += weight;
    places_[key] = entries_.begin();
    return entries_.front().value;
  }

  void clear() {
    places_.clear();
    entries_.clear();
    weight_ = 0;
  }

 private:
  struct Entry {
    Key key;
    Value value;
    size_t weight;
  };

  size_t capacity_;
  size_t max_weight_;
  size_t weight_ = 0;
  std::list<Entry> entries_;  // The most recent first.
  std::map<Key, typename std::list<Entry>::iterator> places_;
};

}  // namespace pumice
