// The programs of all partitions and stages of one ORT session: an LRU cache.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/hash.h"

namespace pumice::engine {

class LiveProgram;

// Thread-safe. A run keeps its program alive, even if the cache lets go of it.
class ProgramCache {
 public:
  // One stage of one partition. It has a program for each outcome of its guards.
  struct Key {
    int partition = 0;
    Digest stage;
    auto operator<=>(const Key&) const = default;
  };

  // Returns a new partition's number.
  int add_partition();
  // Makes room for the programs of a run that passes through this many stages of the partition.
  void reserve(int partition, size_t stages);

  // A program of the stage that `serves` accepts, or null. `serves` may be slow, so the cache is not locked meanwhile.
  std::shared_ptr<LiveProgram> find(const Key& key, const std::function<bool(LiveProgram&)>& serves);
  void insert(const Key& key, std::shared_ptr<LiveProgram> program);
  // Drops the partition's programs.
  void erase(int partition);

 private:
  struct Entry {
    std::shared_ptr<LiveProgram> program;
    uint64_t last_use = 0;
  };
  using Entries = std::multimap<Key, Entry>;

  size_t capacity() const;

  std::mutex mutex_;
  Entries entries_;
  std::vector<size_t> stages_;  // For each partition, the most that one run has passed through.
  uint64_t uses_ = 0;
};

}  // namespace pumice::engine
