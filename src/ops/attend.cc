// A product, a softmax and a product, in the form that passes/match_attention.cc makes one kernel of.
#include "ops/attend.h"

#include "ops/checks.h"
#include "ops/node_builder.h"

namespace pumice::ops {
namespace {

// Scores are kept as [batch, key head, member, query, key]. The query heads that share a key head are then rows of one
// product, which reads the cache once.
class Attender {
 public:
  Attender(Call& op, const Attention& attention)
      : op_(op), attention_(attention), real_(evaluated_as(attention.query.type)) {
    const Shape& query = attention.query.shape;
    const Shape& key = attention.key.shape;
    const Shape& value = attention.value.shape;
    const Dim batch = op.unify(op.unify(query[0], key[0], "the batch sizes"), value[0], "the batch sizes");
    const Dim key_heads = op.unify(key[1], value[1], "the numbers of key heads and of value heads");
    members_ = query[1] == key_heads ? 1 : divide_evenly(op, query[1], key_heads, "the number of query heads");
    keys_ = op.unify(key[2], value[2], "the numbers of keys and of values");
    depth_ = op.unify(query[3], key[3], "the head sizes of the queries and the keys");
    shape_ = {batch, key_heads, members_, query[2], attention.sink ? keys_ + 1 : keys_};
  }

  Attended lower() {
    const Value scaled = scaled_products();
    const Value capped = attention_.softcap <= 0 ? scaled : op_.map(real_, shape_, [&](const Index& i) {
      return ir::apply(Op::kTanh, {scaled(i) / attention_.softcap}) * attention_.softcap;
    });
    const Formula masked = [&](const Index& i) { return mask(i, capped(i)); };
    const Value weights = softmax(masked);
    const Formula sees_a_key = find_sighted_queries();
    return {by_query_head(mix(weights, sees_a_key), attention_.value.shape[3]), by_query_head(scaled, keys_),
            by_query_head(capped, keys_), by_query_head(masked, keys_),
            by_query_head([&](const Index& i) { return where(sees_a_key(i), weights(i), 0); }, keys_)};
  }

 private:
  Index ungrouped(const Index& i) const { return {i[0], i[1] * members_ + i[2], i[3], i[4]}; }

  Value by_query_head(const Formula& grouped, const Dim& width) const {
    return op_.map(attention_.query.type, {shape_[0], shape_[1] * members_, shape_[3], width}, [&](const Index& i) {
      return grouped({i[0], floor_div(i[1], members_), mod(i[1], members_), i[2], i[3]});
    });
  }

  Expr is_counted(const Dim& entry, const Dim& key) const {
    return attention_.key_count ? below(key, attention_.key_count(entry)) : ir::truth(true);
  }

  Value scaled_products() const {
    NodeBuilder node(op_);
    const Index i = node.keep(shape_);
    const Dim depth = node.reduce(depth_);
    const Expr query = attention_.query(join(slice(ungrouped(i), 0, 3), {depth}));
    const Expr key = branch(below(i[4], keys_), attention_.key({i[0], i[1], i[4], depth}), 0);
    const Expr scale = attention_.scale ? *attention_.scale : 1 / sqrt(cast(Expr::size(max(depth_, 1)), real_));
    return node.store(real_, i, node.contract(query, key, attention_.query.type) * scale);
  }

  // A hidden score is replaced, since adding -infinity would let a NaN through.
  Expr mask(const Index& i, const Expr& score) const {
    const Index at = ungrouped(i);
    const Expr is_key = below(i[4], keys_);
    const Expr is_visible = attention_.is_visible ? branch(is_key, attention_.is_visible(at), 0) : ir::truth(true);
    const Expr bias = attention_.bias ? branch(is_key, cast(attention_.bias(at), real_), 0) : 0;
    const Expr masked = where(is_visible & is_counted(i[0], i[4]), score + bias, lowest(real_));
    return attention_.sink ? where(is_key, masked, cast(attention_.sink({at[1]}), real_)) : masked;
  }

  Value softmax(const Formula& scores) const {
    NodeBuilder node(op_);
    const Index i = node.loop_over(shape_, {4});
    const Expr power = exp(scores(i) - node.combine(Op::kMax, scores(i)));
    return node.store(attention_.value.type, i, power / node.sum(power));
  }

  // Judged by the masks alone, so that a NaN in the data still reaches the output.
  Formula find_sighted_queries() const {
    const auto is_open = [&](const Index& i) { return !equal(mask(i, cast(0, real_)), lowest(real_)); };
    const Index probe = variables_over(shape_);
    const Expr probed = is_open(probe);
    if (!attention_.zeroes_blind_queries || probed.is_constant(1) || !op_.at_most(1, element_count(shape_))) {
      return [](const Index&) { return ir::truth(true); };
    }

    // A mask is usually the same for all heads.
    const auto collapsed = [=](Index row, const Dim& unused) {
      row.resize(4);
      for (size_t axis = 0; axis < row.size(); ++axis) {
        if (!probed.depends_on(probe[axis])) row[axis] = unused;
      }
      return row;
    };
    NodeBuilder node(op_);
    const Index row = node.keep(collapsed(shape_, 1));
    const Expr any = node.combine(Op::kMax, cast(is_open(join(row, {node.reduce(shape_[4])})), DataType::kInt32));
    const Value sighted = node.store(DataType::kInt32, row, any);
    return [=](const Index& i) { return less(0, sighted(collapsed(i, 0))); };
  }

  Value mix(const Value& weights, const Formula& sees_a_key) const {
    NodeBuilder node(op_);
    const Index row = node.keep(slice(shape_, 0, 4));
    const Dim column = node.keep(attention_.value.shape[3]);
    const Dim key = node.reduce(shape_[4]);
    const Expr value =
        branch(below(key, keys_) & is_counted(row[0], key), attention_.value({row[0], row[1], key, column}), 0);
    const Expr sum = node.contract(weights(join(row, {key})), value, attention_.value.type);
    return node.store(attention_.query.type, join(row, {column}), where(sees_a_key(row), sum, 0));
  }

  Call& op_;
  const Attention& attention_;
  DataType real_;  // Of the scores, which may be beyond fp16.
  Dim members_;
  Dim keys_;  // Not counting the sink.
  Dim depth_;
  Shape shape_;
};

}  // namespace

Value split_heads(Call& op, const Value& x, const Dim& heads) {
  require_rank(x, 3, "a tensor of queries, keys or values");
  const Dim depth = divide_evenly(op, x.shape[2], heads, "the hidden size");
  return op.map(x.type, {x.shape[0], heads, x.shape[1], depth},
                [&](const Index& i) { return x({i[0], i[2], i[1] * depth + i[3]}); });
}

Value merge_heads(Call& op, const Value& heads) {
  const Dim& depth = heads.shape[3];
  return op.map(heads.type, {heads.shape[0], heads.shape[2], heads.shape[1] * depth},
                [&](const Index& i) { return heads({i[0], floor_div(i[2], depth), i[1], mod(i[2], depth)}); });
}

void require_like_heads(Call& op, const Value& past, const Value& fresh) {
  op.require(past.type == fresh.type, "the cache holds {}, not {}", name_of(past.type), name_of(fresh.type));
  require_rank(past, 4, "the cache");
  require_shape(op, past, {fresh.shape[0], fresh.shape[1], past.shape[2], fresh.shape[3]}, "the cache");
}

Value grow_cache(Call& op, const Value& past, const Value& fresh) {
  require_like_heads(op, past, fresh);
  const Dim& held = past.shape[2];
  return op.map(
      fresh.type, {fresh.shape[0], fresh.shape[1], held + fresh.shape[2], fresh.shape[3]},
      [&](const Index& i) { return branch(below(i[2], held), past(i), fresh({i[0], i[1], i[2] - held, i[3]})); });
}

Value overwrite_cache(Call& op, const Value& past, const Value& fresh, const Dim& first) {
  require_like_heads(op, past, fresh);
  op.require(op.at_most(first + fresh.shape[2], past.shape[2]), "the cache has no room for {} more positions after {}",
             op.value_of(fresh.shape[2]), op.value_of(first));
  const Value cache = op.continued(past, past.shape, past);
  NodeBuilder node(op);
  const Index i = node.keep(fresh.shape);
  node.only_if(ir::truth(true));
  return node.update(cache, {i[0], i[1], first + i[2], i[3]}, fresh(i));
}

Attended attend(Call& op, const Attention& attention) { return Attender(op, attention).lower(); }

std::optional<float> nonzero_scale(const Call& op) {
  const float scale = op.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

}  // namespace pumice::ops
