// A tensor's memory for the length of a run.
#pragma once

#include <cstdint>
#include <utility>

#include "runtime/session_memory.h"

namespace pumice::runtime {

class Temporary {
 public:
  Temporary(SessionMemory& memory, int64_t bytes) : heap_(memory.gpu().heap()), handle_(memory.allocate(bytes)) {}
  Temporary(Temporary&& other) noexcept : heap_(other.heap_), handle_(std::exchange(other.handle_, kNoHandle)) {}
  ~Temporary() { heap_.free(handle_); }

  Handle handle() const { return handle_; }

 private:
  TensorHeap& heap_;
  Handle handle_;
};

}  // namespace pumice::runtime
