#include "ep/execution/aliasing.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/memory/allocation.h"

namespace pumice::ep {

using runtime::Handle;
using runtime::Range;

std::vector<size_t> Readers::add_partition(std::span<const ops::Input> inputs, bool is_in_body) {
  ++partitions_;
  std::vector<size_t> ids;
  for (const ops::Input& input : inputs) {
    Value& value = values_[ids.emplace_back(id_of(input.name))];
    value.type = input.type;
    value.is_read_in_body |= is_in_body;
    if (!is_in_body) ++value.readers;
  }
  return ids;
}

void Readers::add_model_input(const std::string& name) {
  const size_t id = id_of(name);
  values_[id].is_model_input = true;
}

size_t Readers::id_of(const std::string& name) {
  const auto [found, is_new] = ids_.emplace(name, values_.size());
  if (is_new) values_.emplace_back();
  return found->second;
}

SavedInputs::SavedInputs(runtime::SessionMemory& memory, const Readers& readers, std::optional<uint64_t> start)
    : memory_(memory), start_(start) {
  inputs_.reserve(readers.values_.size());
  for (const Readers::Value& value : readers.values_) inputs_.push_back({value});
}

Handle SavedInputs::read(size_t id, bool is_in_body, Handle data, int64_t bytes) {
  Input& input = inputs_[id];
  if (!input.use.is_model_input) return data;
  const Range range = runtime::range_of(data, bytes);
  // A body's own value may have the name of an input.
  if (!is_in_body) {
    --input.use.readers;
    input.place = range;
  }
  if (bytes == 0) return data;

  const auto pieces = saved_.within(range);
  if (pieces.empty()) return data;
  if (pieces.front().range.bytes() == bytes) return data + pieces.front().value;

  // Only part of the input was saved, so the whole is put together from the saved parts and the untouched rest.
  runtime::TensorHeap& heap = memory_.gpu().heap();
  const Handle whole = temporaries_.emplace_back(memory_, bytes).handle();
  heap.copy(whole, data, bytes);
  for (const auto& [part, distance] : pieces) {
    heap.copy(whole + (part.begin - range.begin), part.begin + distance, part.bytes());
  }
  saved_.assign(range, static_cast<int64_t>(whole - data));
  return whole;
}

void SavedInputs::before_write(ir::DataType type, Handle data, int64_t bytes) {
  const Range range = runtime::range_of(data, bytes);
  // A tensor that ORT allocated during the run cannot be one of the model's inputs.
  if (bytes == 0 || (start_ && !runtime::TensorHeap::is_older_than(data, *start_))) return;
  if (!may_be_read_later(type, range)) return;
  if (!start_) {
    reject(
        "an output shares its buffer with an input that several partitions read, and in ONNX Runtime's parallel "
        "execution mode that allows only one run at a time");
  }

  const auto earlier = saved_.within(range);
  const Handle copy = temporaries_.emplace_back(memory_, bytes).handle();
  memory_.gpu().heap().copy(copy, data, bytes);
  saved_.assign(range, static_cast<int64_t>(copy - data));
  for (const auto& [part, distance] : earlier) saved_.assign(part, distance);
}

// ORT shows an input's address only to the partitions that read it. So until one has, any output of the same type may
// be in that input's buffer, unless the output is known to be in the buffer of another input.
bool SavedInputs::may_be_read_later(ir::DataType type, Range output) const {
  const auto is_known_alias = [&](const Input& input) { return input.place && input.place->overlaps(output); };
  const bool is_identified = std::ranges::any_of(inputs_, is_known_alias);
  return std::ranges::any_of(inputs_, [&](const Input& input) {
    const auto& [is_model_input, input_type, readers, is_read_in_body] = input.use;
    if (!is_model_input || (readers == 0 && !is_read_in_body)) return false;
    return input.place ? is_known_alias(input) : start_ && !is_identified && input_type == type;
  });
}

}  // namespace pumice::ep
