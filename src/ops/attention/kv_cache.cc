#include "ops/attention/kv_cache.h"

#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"

namespace pumice::ops {

void require_matching_kv_cache(Call& op, const Value& past, const Value& fresh) {
  op.require(past.type == fresh.type, "the cache holds {}, not {}", name_of(past.type), name_of(fresh.type));
  require_rank(past, 4, "the cache");
  require_shape(op, past, {fresh.shape[0], fresh.shape[1], past.shape[2], fresh.shape[3]}, "the cache");
}

Value append_to_kv_cache(Call& op, const Value& past, const Value& fresh) {
  require_matching_kv_cache(op, past, fresh);
  const Dim& held = past.shape[2];
  return op.map(
      fresh.type, {fresh.shape[0], fresh.shape[1], held + fresh.shape[2], fresh.shape[3]},
      [&](const Index& i) { return branch(below(i[2], held), past(i), fresh({i[0], i[1], i[2] - held, i[3]})); });
}

Value write_to_kv_cache(Call& op, const Value& past, const Value& fresh, const Dim& first) {
  require_matching_kv_cache(op, past, fresh);
  op.require(op.at_most(first + fresh.shape[2], past.shape[2]), "the cache has no room for {} more positions after {}",
             op.value_of(fresh.shape[2]), op.value_of(first));
  const Value cache = op.continued(past, past.shape, past);
  NodeBuilder node(op);
  const Index i = node.keep(fresh.shape);
  node.only_if(ir::truth(true));
  return node.update(cache, {i[0], i[1], first + i[2], i[3]}, fresh(i));
}

}  // namespace pumice::ops
