#include "ops/input_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

namespace pumice::ops {
namespace {

// A letter for each input after the first, of which the last repeats: b for bool, i for an integer, f for a float, *
// for any type, and a digit for the type of that input. An operator that is not listed has one type for all.
std::string_view rules_of(std::string_view op) {
  static const std::map<std::string_view, std::string_view> kRules = {
      {"AffineGrid", "i"},
      {"Attention", "0f*02i"},
      {"BatchNormalization", "f1f3"},
      {"CastLike", "*"},
      {"CenterCropPad", "i"},
      {"Col2Im", "i"},
      {"Compress", "b"},
      {"ConvInteger", "i01"},
      {"CumProd", "i"},
      {"CumSum", "i"},
      {"DFT", "i"},
      {"DequantizeLinear", "f0"},
      {"Dropout", "fb"},
      {"Expand", "i"},
      {"GRU", "000i0"},
      {"Gather", "i"},
      {"GatherElements", "i"},
      {"GatherND", "i"},
      {"GridSample", "f"},
      {"LSTM", "000i0"},
      {"LinearAttention", "00f0"},
      {"MatMulInteger", "i01"},
      {"MaxUnpool", "i"},
      {"MelWeightMatrix", "00f3"},
      {"NegativeLogLikelihoodLoss", "i0"},
      {"NonMaxSuppression", "fif"},
      {"OneHot", "*"},
      {"Pad", "i0i"},
      {"Pow", "*"},
      {"QLinearConv", "f0if3fi"},
      {"QLinearMatMul", "f0*f3f*"},
      {"QuantizeLinear", "*"},
      {"RMSNormalization", "f"},
      {"RNN", "000i0"},
      {"ReduceL1", "i"},
      {"ReduceL2", "i"},
      {"ReduceLogSum", "i"},
      {"ReduceLogSumExp", "i"},
      {"ReduceMax", "i"},
      {"ReduceMean", "i"},
      {"ReduceMin", "i"},
      {"ReduceProd", "i"},
      {"ReduceSum", "i"},
      {"ReduceSumSquare", "i"},
      {"Reshape", "i"},
      {"Resize", "ffi"},
      {"ReverseSequence", "i"},
      {"RoiAlign", "0i"},
      {"RotaryEmbedding", "00i"},
      {"STFT", "i01"},
      {"Scatter", "i0"},
      {"ScatterElements", "i0"},
      {"ScatterND", "i0"},
      {"SimplifiedLayerNormalization", "f"},
      {"Slice", "i1"},
      {"SoftmaxCrossEntropyLoss", "i0"},
      {"Split", "i"},
      {"Squeeze", "i"},
      {"TensorScatter", "0i"},
      {"Tile", "i"},
      {"TopK", "i"},
      {"Trilu", "i"},
      {"Unsqueeze", "i"},
      {"Upsample", "f"},
      {"Where", "*1"},
  };
  const auto found = kRules.find(op);
  return found == kRules.end() ? "0" : found->second;
}

std::optional<std::string> wrong_branches(const Node& node, const TypeOfValue& type_of) {
  std::vector<std::optional<ir::DataType>> types(node.outputs.size());
  for (const auto& [name, attribute] : node.attributes) {
    const auto* branch = std::get_if<ModelPtr>(&attribute);
    if (!branch) return fmt::format("its {} is not a branch", name);
    const std::vector<std::string>& outputs = (*branch)->outputs;
    if (outputs.size() != types.size())
      return fmt::format("its {} has {} outputs, not {}", name, outputs.size(), types.size());
    for (size_t i = 0; i < types.size(); ++i) {
      const auto other = std::exchange(types[i], type_of(outputs[i]));
      if (other && types[i] && other != types[i])
        return fmt::format("its branches give {} and {} for output {}", name_of(*other), name_of(*types[i]), i);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> wrong_input_type(const Node& node, const TypeOfValue& type_of) {
  if (!node.domain.empty()) return std::nullopt;
  if (node.op == "If") return wrong_branches(node, type_of);
  std::vector<std::optional<ir::DataType>> types(node.inputs.size());
  std::ranges::transform(node.inputs, types.begin(), type_of);
  const std::string_view rules = rules_of(node.op);
  for (size_t i = 1; i < types.size(); ++i) {
    if (!types[i]) continue;
    const auto wanted = [&](std::string_view what) {
      return fmt::format("input {} is {}, and must be {}", i, name_of(*types[i]), what);
    };
    const char rule = rules[std::min(i, rules.size()) - 1];
    if (rule == 'b' && types[i] != ir::DataType::kBool) return wanted("bool");
    if (rule == 'i' && !is_integer(*types[i])) return wanted("an integer");
    if (rule == 'f' && !is_float(*types[i])) return wanted("a float");
    if (rule < '0' || rule > '9') continue;
    if (const auto& other = types[rule - '0']; other && other != types[i])
      return wanted(fmt::format("{}, as input {} is", name_of(*other), rule));
  }
  return std::nullopt;
}

}  // namespace pumice::ops
