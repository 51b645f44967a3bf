#include "ops/registry.h"

#include <map>
#include <utility>

namespace pumice::ops {
namespace {

using Table = std::map<std::pair<std::string_view, std::string_view>, Operator>;

Table make_table() {
  Table table;
  for (const auto family : {activation_operators,
                            arithmetic_operators,
                            attention_operators,
                            bitwise_operators,
                            block_quantized_operators,
                            cast_operators,
                            compaction_operators,
                            control_flow_operators,
                            convolution_operators,
                            einsum_operators,
                            fourier_operators,
                            fused_operators,
                            gather_operators,
                            generator_operators,
                            group_query_operators,
                            image_operators,
                            linear_algebra_operators,
                            linear_attention_operators,
                            local_normalization_operators,
                            loss_operators,
                            matmul_operators,
                            multi_head_operators,
                            normalization_operators,
                            padding_operators,
                            pooling_operators,
                            quantize_operators,
                            quantized_layer_operators,
                            quantized_product_operators,
                            random_operators,
                            recurrent_operators,
                            reduction_operators,
                            region_operators,
                            reshape_operators,
                            resize_operators,
                            rotary_operators,
                            sampling_operators,
                            scan_operators,
                            scatter_operators,
                            slicing_operators,
                            sorting_operators,
                            spectrum_operators,
                            suppression_operators,
                            text_operators,
                            transformer_operators,
                            trigonometry_operators,
                            unique_operators}) {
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
