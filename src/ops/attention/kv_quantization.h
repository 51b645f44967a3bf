// A quantised KV cache, as GroupQueryAttention defines it: int8s, float8s, or pairs of 4-bit codes in bytes, with one
// scale for the whole cache or one for each head and channel.
#pragma once

#include "ops/lowering/call.h"

namespace pumice::ops {

class KvQuantization {
 public:
  // For the keys or the values. `fresh` are this run's, as heads, and `past` is the input of their cache.
  KvQuantization(Call& op, const Value& fresh, size_t past, size_t scale, const char* mode_attribute);

  // Both take and give heads. They change nothing if the cache is not quantised.
  Value encode(const Value& values) const;
  Value decode(const Value& codes) const;

 private:
  Call& op_;
  DataType real_;
  DataType code_{};
  Formula scale_;  // Over the heads' axes. Null if the cache is not quantised.
};

}  // namespace pumice::ops
