#include "ops/registry.h"

#include <map>
#include <utility>

namespace pumice::ops {

// Every family of operators, in the order of their files' paths. F(pad) stands for pad_operators() in tensor/pad.cc.
// The list is here and not in a header, so that a new family rebuilds only this file.
#define PUMICE_OPERATOR_FAMILIES(F) \
  F(attention)                      \
  F(group_query_attention)          \
  F(linear_attention)               \
  F(multi_head_attention)           \
  F(rotary_embedding)               \
  F(if)                             \
  F(optional)                       \
  F(arithmetic)                     \
  F(bitwise)                        \
  F(cumulative)                     \
  F(det)                            \
  F(einsum)                         \
  F(logic)                          \
  F(matmul)                         \
  F(random)                         \
  F(reductions)                     \
  F(trigonometry)                   \
  F(activations)                    \
  F(batch_norm)                     \
  F(col2im)                         \
  F(causal_conv)                    \
  F(conv)                           \
  F(conv_transpose)                 \
  F(deform_conv)                    \
  F(fused)                          \
  F(gated)                          \
  F(group_norm)                     \
  F(layer_norm)                     \
  F(loss)                           \
  F(mixture_of_experts)             \
  F(other_norms)                    \
  F(pooling)                        \
  F(recurrent)                      \
  F(softmax)                        \
  F(tf_idf)                         \
  F(blockwise)                      \
  F(integer_matmul_conv)            \
  F(matmul_bnb4)                    \
  F(matmul_narrow_floats)           \
  F(qdq_wrappers)                   \
  F(quantize_linear)                \
  F(fft)                            \
  F(windows_mel)                    \
  F(cast)                           \
  F(compress_nonzero)               \
  F(concat_split)                   \
  F(expand_tile)                    \
  F(gather)                         \
  F(generators)                     \
  F(pad)                            \
  F(reshape)                        \
  F(reverse_sequence)               \
  F(scatter)                        \
  F(shape)                          \
  F(slice)                          \
  F(strided)                        \
  F(top_k)                          \
  F(transpose)                      \
  F(trilu)                          \
  F(unique)                         \
  F(crop_scale)                     \
  F(grid_sample)                    \
  F(non_max_suppression)            \
  F(resize)                         \
  F(roi_pooling)

#define PUMICE_DECLARE_FAMILY(name) Operators name##_operators();
#define PUMICE_LIST_FAMILY(name) name##_operators,

PUMICE_OPERATOR_FAMILIES(PUMICE_DECLARE_FAMILY)

namespace {

using Table = std::map<std::pair<std::string_view, std::string_view>, Operator>;

Table make_table() {
  Table table;
  for (const auto family : {PUMICE_OPERATOR_FAMILIES(PUMICE_LIST_FAMILY)}) {
    for (const Operator& row : family()) {
      ensure(table.emplace(std::pair(row.domain, row.name), row).second, "an operator is registered once");
    }
  }
  return table;
}

const Table& table() {
  static const Table rows = make_table();
  return rows;
}

}  // namespace

std::vector<const Operator*> all_operators() {
  std::vector<const Operator*> rows;
  for (const auto& [key, row] : table()) {
    if (row.domain != kInternalDomain) rows.push_back(&row);
  }
  return rows;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  const auto found = table().find({domain, name});
  return found == table().end() ? nullptr : &found->second;
}

}  // namespace pumice::ops
