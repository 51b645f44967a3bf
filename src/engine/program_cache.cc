#include "engine/program_cache.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace pumice::engine {
namespace {

// A run uses a program for each of its stages, so with a fixed capacity, a run of many stages would evict the
// programs that the next run needs.
constexpr size_t kLeastCapacity = 64;
constexpr size_t kProgramsPerStage = 16;

}  // namespace

int ProgramCache::add_partition() {
  const std::scoped_lock lock(mutex_);
  stages_.push_back(1);
  return static_cast<int>(stages_.size() - 1);
}

void ProgramCache::reserve(int partition, size_t stages) {
  const std::scoped_lock lock(mutex_);
  stages_[partition] = std::max(stages_[partition], stages);
}

size_t ProgramCache::capacity() const {
  return std::max(kLeastCapacity, kProgramsPerStage * std::reduce(stages_.begin(), stages_.end()));
}

std::shared_ptr<LiveProgram> ProgramCache::find(const Key& key, const std::function<bool(LiveProgram&)>& serves) {
  std::vector<Entry> candidates;
  {
    const std::scoped_lock lock(mutex_);
    for (auto [at, end] = entries_.equal_range(key); at != end; ++at) candidates.push_back(at->second);
  }
  std::ranges::sort(candidates, std::greater(), &Entry::last_use);
  const auto found = std::ranges::find_if(candidates, [&](const Entry& entry) { return serves(*entry.program); });
  if (found == candidates.end()) return nullptr;

  const std::scoped_lock lock(mutex_);
  for (auto [at, end] = entries_.equal_range(key); at != end; ++at) {
    if (at->second.program == found->program) at->second.last_use = ++uses_;
  }
  return found->program;
}

void ProgramCache::insert(const Key& key, std::shared_ptr<LiveProgram> program) {
  Entries::node_type evicted;  // Freed after the lock is.
  const std::scoped_lock lock(mutex_);
  // A search of the whole cache is nothing beside the compilation that came before.
  if (entries_.size() >= capacity())
    evicted = entries_.extract(std::ranges::min_element(entries_, {}, [](const auto& e) { return e.second.last_use; }));
  entries_.emplace(key, Entry{std::move(program), ++uses_});
}

void ProgramCache::erase(int partition) {
  const std::scoped_lock lock(mutex_);
  entries_.erase(entries_.lower_bound({partition, {}}), entries_.lower_bound({partition + 1, {}}));
}

}  // namespace pumice::engine
