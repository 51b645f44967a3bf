#include "engine/model_constants.h"

#include <vector>

#include "base/parallel.h"
#include "runtime/memory/spilled_constant.h"

namespace pumice::engine {
namespace {

void collect_constants(const ops::Model& model, std::vector<const ir::Constant*>& constants) {
  for (const auto& [name, constant] : model.constants) constants.push_back(constant.get());
  for (const ops::Node& node : model.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<ops::ModelPtr>(&attribute)) collect_constants(**body, constants);
    }
  }
}

}  // namespace

void keep_constants(const ops::Model& model) {
  std::vector<const ir::Constant*> constants;
  collect_constants(model, constants);
  parallel_for(constants.size(), [&](size_t i) { runtime::spill(*constants[i]); });
}

}  // namespace pumice::engine
