#include "ops/attention/heads.h"

#include "ops/lowering/checks.h"

namespace pumice::ops {

Value split_heads(Call& op, const Value& x, const Dim& heads) {
  require_rank(x, 3, "a tensor of queries, keys or values");
  const Dim head_size = divide_evenly(op, x.shape[2], heads, "the hidden size");
  return op.map(x.type, {x.shape[0], heads, x.shape[1], head_size},
                [&](const Index& i) { return x({i[0], i[2], i[1] * head_size + i[3]}); });
}

Value merge_heads(Call& op, const Value& heads) {
  const Dim& head_size = heads.shape[3];
  return op.map(heads.type, {heads.shape[0], heads.shape[2], heads.shape[1] * head_size},
                [&](const Index& i) { return heads({i[0], floor_div(i[2], head_size), i[1], mod(i[2], head_size)}); });
}

}  // namespace pumice::ops
