#include "ep/import/later_uses.h"

#include <algorithm>
#include <initializer_list>
#include <ranges>
#include <string_view>
#include <unordered_set>

#include "base/error.h"
#include "ep/ort_graph.h"

namespace pumice::ep {
namespace {

using ir::Use;
using Value = const OrtValueInfo*;

bool is_among(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, op) != 0;
}

bool has_type(Value value, const auto& is_wanted) {
  try {
    return is_wanted(type_of(value));
  } catch (const Error&) {
    return false;
  }
}

// Sequences, and values of unknown type, may hold floats too.
bool may_be_float(Value value) {
  return value != nullptr && !has_type(value, [](ir::DataType type) { return !is_float(type); });
}

bool is_product(std::string_view op) {
  return op.ends_with("Attention") || is_among(op, {"MatMul", "FusedMatMul", "MatMulNBits", "Gemm", "Einsum", "Conv",
                                                    "FusedConv", "ConvTranspose", "RNN", "GRU", "LSTM"});
}

bool normalizes(std::string_view op) {
  return op.ends_with("Softmax") || (op.ends_with("Normalization") && op != "BatchNormalization");
}

bool cuts_input_to_whole(const OrtNode* node, size_t input) {
  const std::string_view op = op_of(node);
  if (op == "Cast" || op == "CastLike")
    return has_type(outputs_of(node)[0], [](ir::DataType type) { return is_integer(type) && bit_size(type) > 8; });
  if (is_among(op, {"GridSample", "RoiAlign", "MaxRoiPool"})) return input == 1;
  return op == "DeformConv" ? input == 2 : is_among(op, {"Floor", "Ceil", "Round", "Mod", "Equal"});
}

// ORT offers a body before the graph around it, so a partition may already have taken the place of the body's nodes.
bool hides_its_nodes(const OrtNode* node) {
  return domain_of(node) == kProviderName || op_of(node) == "EPContext" ||
         (op_of(node) != "If" && !bodies_of(node).empty());
}

class Finder {
 public:
  LaterUses find(const OrtGraph* graph) && {
    if (parent_of(graph) != nullptr) {
      for (const Value output : outputs_of(graph)) add(output, {.unseen = true});
    }
    walk_back(graph);
    return std::move(uses_);
  }

 private:
  static void merge(Use& use, const Use& more) {
    for (const auto field : {&Use::whole, &Use::angle, &Use::logarithm, &Use::unseen}) use.*field |= more.*field;
  }

  void add(Value value, const Use& use) {
    if (use != Use() && may_be_float(value)) merge(uses_[std::string(name_of(value))], use);
  }

  Use use_of(Value value) const {
    const auto found = value != nullptr ? uses_.find(std::string(name_of(value))) : uses_.end();
    return found == uses_.end() ? Use() : found->second;
  }

  // Notes the values that are powers in the sense of a power spectrum: squares, magnitudes, and what is made of them
  // alone.
  void note_if_power(const OrtNode* node) {
    std::vector<Value> inputs = all_inputs_of(node);
    std::erase_if(inputs, [](Value input) { return is_constant(input) || !may_be_float(input); });
    const std::string_view op = op_of(node);
    const bool squares = op == "Mul" && inputs.size() == 2 && name_of(inputs[0]) == name_of(inputs[1]);
    const bool inherits = !inputs.empty() && !normalizes(op) &&
                          std::ranges::all_of(inputs, [&](Value input) { return powers_.contains(name_of(input)); });
    if (!squares && !inherits && !is_among(op, {"Pow", "Abs", "ReduceL1", "ReduceL2", "ReduceSumSquare"})) return;
    for (const Value output : outputs_of(node)) {
      if (output != nullptr) powers_.insert(name_of(output));
    }
  }

  void walk_back(const OrtGraph* graph) {
    const std::vector<const OrtNode*> nodes = nodes_of(graph);
    for (const OrtNode* node : nodes) note_if_power(node);
    for (const OrtNode* node : std::views::reverse(nodes)) {
      if (hides_its_nodes(node)) {
        for (const Value input : all_inputs_of(node)) add(input, {.unseen = true});
      } else if (op_of(node) == "If") {
        walk_back_through_branches(node);
      } else {
        pass_back(node);
      }
    }
  }

  void walk_back_through_branches(const OrtNode* node) {
    const std::vector<Value> outputs = outputs_of(node);
    for (const Body& branch : bodies_of(node)) {
      const std::vector<Value> results = outputs_of(branch.graph);
      for (size_t i = 0; i < std::min(outputs.size(), results.size()); ++i) add(results[i], use_of(outputs[i]));
      walk_back(branch.graph);
    }
  }

  void pass_back(const OrtNode* node) {
    const std::string_view op = op_of(node);
    Use later;
    for (const Value output : outputs_of(node)) merge(later, use_of(output));
    if (normalizes(op)) return;
    if (is_among(op, {"Exp", "Sigmoid", "Softplus"})) later.logarithm = false;

    for (size_t i = 0; const Value input : inputs_of(node)) {
      const size_t place = i++;
      if (input == nullptr) continue;
      add(input, is_product(op) ? Use{.logarithm = later.logarithm && powers_.contains(name_of(input))} : later);
      add(input, {.whole = cuts_input_to_whole(node, place),
                  .angle = is_among(op, {"Sin", "Cos", "Tan"}),
                  .logarithm = op == "Log"});
    }
  }

  LaterUses uses_;
  std::unordered_set<std::string_view> powers_;
};

}  // namespace

LaterUses find_later_uses(const OrtGraph* graph) { return Finder().find(graph); }

}  // namespace pumice::ep
