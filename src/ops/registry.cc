#include "ops/registry.h"

#include <map>
#include <utility>

#include "ops/support.h"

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
                            image_operators,
                            linear_algebra_operators,
                            linear_attention_operators,
                            local_normalization_operators,
                            loss_operators,
                            matmul_operators,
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

bool device_has(DataType type, const DeviceProfile& profile) {
  if (type == DataType::kFloat16) return profile.float16;
  if (type == DataType::kFloat64) return profile.float64;
  if (byte_size(type) == 1) return profile.storage8;
  return byte_size(type) != 2 || profile.storage16;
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

std::optional<std::string> reason_to_decline(const Node& node, std::span<const DataType> types,
                                             const DeviceProfile& profile) {
  const Operator* row = node.domain == kInternalDomain ? nullptr : find_operator(node.domain, node.op);
  if (!row) return "Pumice does not have this operator";
  if (node.version < row->since || node.version > kNewestOpset) {
    return fmt::format("version {} is outside the supported {} to {}", node.version, row->since, kNewestOpset);
  }
  if (!types.empty() && !row->types.contains(types[0])) return fmt::format("not supported for {}", name_of(types[0]));
  for (const DataType type : types) {
    if (!device_has(type, profile)) return fmt::format("{} cannot store {}", profile.name, name_of(type));
  }
  return row->objection ? row->objection(node) : std::nullopt;
}

}  // namespace pumice::ops
