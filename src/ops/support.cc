#include "ops/support.h"

#include "ops/registry.h"

namespace pumice::ops {
namespace {

bool device_has(DataType type, const DeviceProfile& profile) {
  if (type == DataType::kFloat16) return profile.float16;
  if (type == DataType::kFloat64) return profile.float64;
  if (byte_size(type) == 1) return profile.storage8;
  return byte_size(type) != 2 || profile.storage16;
}

// The index of the first name past the `known` ones that is not an omitted optional.
std::optional<size_t> first_beyond(const std::vector<std::string>& names, size_t known) {
  for (size_t i = known; i < names.size(); ++i) {
    if (!names[i].empty()) return i;
  }
  return std::nullopt;
}

std::optional<std::string> unknown_part(const Node& node, const Signature& known) {
  const std::set<std::string_view> attributes = known.attributes();
  for (const auto& [name, value] : node.attributes) {
    if (!attributes.contains(name)) return fmt::format("Pumice does not know the attribute '{}'", name);
  }
  if (const auto i = first_beyond(node.inputs, known.inputs())) {
    return fmt::format("Pumice does not know input {}, '{}'", *i, node.inputs[*i]);
  }
  if (const auto i = first_beyond(node.outputs, known.outputs())) {
    return fmt::format("Pumice does not know output {}, '{}'", *i, node.outputs[*i]);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> reason_to_decline(DataType type, const DeviceProfile& profile) {
  if (device_has(type, profile)) return std::nullopt;
  return fmt::format("{} cannot store {}", profile.name, name_of(type));
}

std::optional<std::string> reason_to_decline(const Node& node, std::span<const DataType> types,
                                             const DeviceProfile& profile) {
  const Operator* row = node.domain == kInternalDomain ? nullptr : find_operator(node.domain, node.op);
  if (!row) return "Pumice does not have this operator";
  if (node.version < row->since || node.version > kNewestOpset) {
    return fmt::format("version {} is outside the supported {} to {}", node.version, row->since, kNewestOpset);
  }
  if (auto reason = unknown_part(node, row->signature)) return reason;
  if (!types.empty() && !row->types.contains(types[0])) return fmt::format("not supported for {}", name_of(types[0]));
  for (const DataType type : types) {
    if (auto reason = reason_to_decline(type, profile)) return reason;
  }
  return row->objection ? row->objection({node, types, profile}) : std::nullopt;
}

}  // namespace pumice::ops
