#include "ops/attention/sdpa.h"

#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"

namespace pumice::ops {
namespace {

// The scores have the shape [batch, KV head, query head in its group, query, key]. In grouped-query attention (GQA) the
// query heads that share a KV head thus become rows of one GEMM, which reads the KV cache once for all of them.
class SdpaBuilder {
 public:
  SdpaBuilder(Call& op, const SdpaInputs& attention)
      : op_(op), attention_(attention), real_(evaluated_as(attention.query.type)) {
    const Shape& query = attention.query.shape;
    const Shape& key = attention.key.shape;
    const Shape& value = attention.value.shape;
    const Dim batch = op.unify(op.unify(query[0], key[0], "the batch sizes"), value[0], "the batch sizes");
    const Dim kv_heads = op.unify(key[1], value[1], "the numbers of key heads and of value heads");
    group_size_ = query[1] == kv_heads ? 1 : divide_evenly(op, query[1], kv_heads, "the number of query heads");
    keys_ = op.unify(key[2], value[2], "the numbers of keys and of values");
    head_size_ = op.unify(query[3], key[3], "the head sizes of the queries and the keys");
    shape_ = {batch, kv_heads, group_size_, query[2], attention.sink ? keys_ + 1 : keys_};
  }

  SdpaOutputs lower() {
    const Value scaled = scaled_products();
    const Value capped = attention_.softcap <= 0 ? scaled : op_.map(real_, shape_, [&](const Index& i) {
      return ir::apply(Op::kTanh, {scaled(i) / attention_.softcap}) * attention_.softcap;
    });
    const Formula masked = [&](const Index& i) { return mask(i, capped(i)); };
    const Value weights = softmax(masked);
    const Formula sees_a_key = find_unmasked_rows();
    return {by_query_head(weighted_values(weights, sees_a_key), attention_.value.shape[3]),
            by_query_head(scaled, keys_), by_query_head(capped, keys_), by_query_head(masked, keys_),
            by_query_head([&](const Index& i) { return where(sees_a_key(i), weights(i), 0); }, keys_)};
  }

 private:
  // Converts an index of the scores to [batch, query head, query, key].
  Index ungrouped(const Index& i) const { return {i[0], i[1] * group_size_ + i[2], i[3], i[4]}; }

  Value by_query_head(const Formula& grouped, const Dim& width) const {
    return op_.map(attention_.query.type, {shape_[0], shape_[1] * group_size_, shape_[3], width}, [&](const Index& i) {
      return grouped({i[0], floor_div(i[1], group_size_), mod(i[1], group_size_), i[2], i[3]});
    });
  }

  Expr is_counted(const Dim& sequence, const Dim& key) const {
    return attention_.key_count ? below(key, attention_.key_count(sequence)) : ir::truth(true);
  }

  Value scaled_products() const {
    NodeBuilder node(op_);
    const Index i = node.keep(shape_);
    const Dim d = node.reduce(head_size_);
    const Expr query = attention_.query(join(slice(ungrouped(i), 0, 3), {d}));
    const Expr key = branch(below(i[4], keys_), attention_.key({i[0], i[1], i[4], d}), 0);
    const Expr scale = attention_.scale ? *attention_.scale : 1 / sqrt(cast(Expr::size(max(head_size_, 1)), real_));
    return node.store(real_, i, node.contract(query, key, attention_.query.type) * scale);
  }

  // Adds the bias to a score, and applies the masks. A masked score is replaced by -infinity. Adding -infinity to it
  // would leave a NaN there, and the unused part of a KV cache may hold NaNs.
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

  // Whether a row of the scores has a key that is not masked. The softmax of a fully masked row is NaN, and its output
  // must be 0. Such rows are found from the masks and not from the result, so that a NaN in the data still shows.
  Formula find_unmasked_rows() const {
    const auto is_open = [&](const Index& i) { return !equal(mask(i, cast(0, real_)), lowest(real_)); };
    const Index probe = variables_over(shape_);
    const Expr probed = is_open(probe);
    if (!attention_.zeroes_fully_masked_rows || probed.is_constant(1) || !op_.at_most(1, element_count(shape_))) {
      return [](const Index&) { return ir::truth(true); };
    }

    // The search leaves out the axes that the masks do not depend on, which usually include the heads.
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
    const Value unmasked = node.store(DataType::kInt32, row, any);
    return [=](const Index& i) { return less(0, unmasked(collapsed(i, 0))); };
  }

  Value weighted_values(const Value& weights, const Formula& sees_a_key) const {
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
  const SdpaInputs& attention_;
  DataType real_;  // Of the scores: at least fp32, since they may overflow fp16.
  Dim group_size_;
  Dim keys_;  // Their number, without the attention sink.
  Dim head_size_;
  Shape shape_;
};

}  // namespace

SdpaOutputs scaled_dot_product_attention(Call& op, const SdpaInputs& attention) {
  return SdpaBuilder(op, attention).lower();
}

std::optional<float> nonzero_scale(const Call& op) {
  const float scale = op.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

}  // namespace pumice::ops
