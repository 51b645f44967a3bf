// Keeps a run right when one buffer is bound as an input and as an output, and the graph has several partitions.
//
// A partition that is about to overwrite an input which another has yet to read first saves a copy, and the other
// reads that. The overlaps within one partition are the runtime's job.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/model.h"
#include "runtime/memory/range_map.h"
#include "runtime/temporary.h"

namespace pumice::ep {

// Which partitions read which values. It is filled while the session opens.
class Readers {
 public:
  // Returns an id for each input. A partition in a body may run any number of times.
  std::vector<size_t> add_partition(std::span<const ops::Input> inputs, bool is_in_body);
  void add_model_input(const std::string& name);

  bool has_several_partitions() const { return partitions_ > 1; }

 private:
  friend class SavedInputs;

  struct Value {
    bool is_model_input = false;
    ir::DataType type{};
    int readers = 0;  // In the main graph.
    bool is_read_in_body = false;
  };

  size_t id_of(const std::string& name);

  std::map<std::string, size_t, std::less<>> ids_;
  std::vector<Value> values_;
  size_t partitions_ = 0;
};

// The state of one run.
class SavedInputs {
 public:
  // `start` is the heap's clock when the run began. Without it the run is unknown, so nothing can be saved for its
  // other partitions, and an output that would need that is rejected.
  SavedInputs(runtime::SessionMemory& memory, const Readers& readers, std::optional<uint64_t> start);

  // Each partition passes all its inputs through here. Gives the place where one has its original contents.
  runtime::Handle read(size_t id, bool is_in_body, runtime::Handle data, int64_t bytes);
  // And then its outputs, before it writes them.
  void before_write(ir::DataType type, runtime::Handle data, int64_t bytes);

 private:
  struct Input {
    Readers::Value use;                   // `readers` counts down.
    std::optional<runtime::Range> place;  // Once a partition has read it.
  };

  bool may_be_read_later(ir::DataType type, runtime::Range output) const;

  runtime::SessionMemory& memory_;
  std::optional<uint64_t> start_;
  std::vector<Input> inputs_;         // By id.
  runtime::RangeMap<int64_t> saved_;  // How far each range is from its copy.
  std::vector<runtime::Temporary> temporaries_;
};

}  // namespace pumice::ep
