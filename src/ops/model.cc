#include "ops/model.h"

#include <fmt/format.h>

namespace pumice::ops {

std::string describe(const Node& node) {
  if (!node.part_of.empty()) return node.part_of;
  if (!node.name.empty()) return fmt::format("{} node '{}'", node.op, node.name);
  return fmt::format("{} node producing '{}'", node.op, node.outputs.empty() ? "" : node.outputs[0]);
}

}  // namespace pumice::ops
