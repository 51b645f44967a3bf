#include "passes/precision/precision.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <unordered_map>
#include <unordered_set>

#include "ir/rewrite.h"
#include "ir/selection.h"
#include "passes/analysis.h"
#include "passes/norms/moments.h"

namespace pumice::passes {

using namespace ir;
using Kind = Narrowing::Kind;

namespace {

constexpr std::string_view kWhole = "it is a coordinate or an index, or is cut or matched as one is";
constexpr std::string_view kAngle = "it is an angle";
constexpr std::string_view kLogarithm = "it is on its way to a logarithm";
constexpr std::string_view kUnseen = "it enters or leaves the body of a loop or a branch, so its use is out of sight";
constexpr std::string_view kHugeConstant = "a constant beyond fp16's range reaches it";

// An angle that comes out of a deeper convolution is an activation, as in a vocoder's Snake, and not a position.
constexpr int64_t kDeepestAngleFilter = 64;

// Follows the constants that fp16 cannot hold, such as a mask's -3.4e38, to the values that they can reach.
class HugeValues {
 public:
  HugeValues(const std::vector<bool>& huge_tensors, const Node& node) : huge_tensors_(huge_tensors), node_(node) {}

  bool is_huge(const Expr& expr) {
    if (const auto known = known_.find(expr.hash()); known != known_.end()) return known->second;
    const bool huge = is_float(expr.type()) && compute(expr);
    return known_[expr.hash()] = huge;
  }

 private:
  bool compute(const Expr& expr) {
    const std::vector<Expr>& operands = expr.operands();
    switch (expr.op()) {
      case Op::kConstant:
        return std::isfinite(expr.constant()->real) && std::abs(expr.constant()->real) >= kHalfOverflow;
      case Op::kLoad: return huge_tensors_[expr.id()];
      case Op::kResult:
        if (const auto* reduce = node_.as<Reduce>()) return is_huge(reduce->reductions[expr.id()].term);
        // A product may well bring it back into range, and its result is checked.
        return node_.as<Scan>() && is_huge(node_.as<Scan>()->element);
      case Op::kExp:  // The exponential of a masked score is 0.
      case Op::kLog:
      case Op::kExactLog:
      case Op::kSin:
      case Op::kCos:
      case Op::kTanh:
      case Op::kErf:
      case Op::kErfc:
      case Op::kRoundHalf: return false;
      case Op::kDiv:
      case Op::kExactDiv: return is_huge(operands[0]);
      case Op::kMin:
      case Op::kMax:
        // Clip's default bounds are the ends of fp32, which no value reaches.
        if (const auto bound = operands[1].constant(); bound && (bound->real > 0) == (expr.op() == Op::kMin)) {
          return is_huge(operands[0]);
        }
        [[fallthrough]];
      default: return std::ranges::any_of(operands, [&](const Expr& operand) { return is_huge(operand); });
    }
  }

  const std::vector<bool>& huge_tensors_;
  const Node& node_;
  std::unordered_map<Digest, bool> known_;
};

std::string_view reason_in(const Widenings& widenings, const Narrowing& narrowing) {
  const auto found = widenings.find(narrowing);
  return found == widenings.end() ? std::string_view() : found->second;
}

bool is_deep_convolution(const Node& product) {
  return !proves_at_most(element_count(extents_of(product.reduced)), kDeepestAngleFilter) &&
         std::ranges::any_of(product.loads(), [&](const Expr& load) { return is_windowed(load, product); });
}

std::string_view why_operands_stay_wide(const Node& product, const Use& result) {
  if (result.whole) return kWhole;
  if (result.angle && !is_deep_convolution(product)) return kAngle;
  if (result.unseen) return kUnseen;
  return result.logarithm ? kLogarithm : std::string_view();
}

// How near a tensor is to a matrix product before it, whose operands make it inexact in any case.
enum class Source : uint8_t { kNoProduct, kSomeProduct, kBareProduct };

std::string_view why_tensor_stays_wide(const Use& use, bool is_statistic, Source source) {
  if (use.whole) return kWhole;
  if (use.angle) return kAngle;
  if (use.logarithm) return kLogarithm;
  if (use.unseen) return kUnseen;
  if (use.compared) return "it is compared or quantised";
  if (use.exponent && source != Source::kBareProduct) return "it is a mask or a score, on its way to an exponential";
  if (use.divisor) return "it is a divisor";
  if (!use.operand) return "it is not on its way to a matrix product";
  if (use.output && source == Source::kNoProduct) return "it also reaches an output without meeting a product";
  return is_statistic ? "it is a sum or a power, which may outgrow fp16" : std::string_view();
}

// A norm that subtracts a mean magnifies the rounding of a row that is far from zero, so its kernel checks for one.
std::vector<Expr> rows_checked_by(const Node& node) {
  const auto moments = Moments::match(node);
  return moments ? loads_in({moments->element}) : std::vector<Expr>();
}

class Narrower {
 public:
  Narrower(Graph& graph, const Uses& uses, const Widenings& widenings)
      : graph_(graph), widenings_(widenings), feeds_(graph.tensors.size()), widened_(graph.tensors.size()) {
    std::ranges::transform(uses.of_tensor, std::back_inserter(centred_unchecked_), &Use::centred);
    centred_unchecked_.resize(graph.tensors.size());
    for (const Node& node : graph.nodes) {
      for (const Expr& row : rows_checked_by(node)) centred_unchecked_[row.id()] = false;
    }
  }

  void run() {
    for (const Tensor& tensor : graph_.tensors) huge_.push_back(tensor.contents && tensor.contents->exceeds_half());
    for (Node& node : graph_.nodes) settle_operands(node);
    for (Node& node : graph_.nodes) {
      settle_output(node);
      for (const Expr& row : rows_checked_by(node))
        node.narrowings = join(std::move(node.narrowings), graph_.tensors[row.id()].narrowings);
    }
  }

 private:
  enum class Feeds : uint8_t { kNoProduct, kWideProducts, kHalfProduct };

  void settle_operands(Node& node) {
    HugeValues values(huge_, node);
    huge_[node.output] = values.is_huge(node.value) || (node.updated >= 0 && huge_[node.updated]);
    widened_[node.output] = reason_in(widenings_, {Kind::kResult, node.origins.back()});
    // A copy of a widened tensor stays wide too. In a Concat, the other pieces would hide its underflow from the check.
    for (const Expr& source : candidates_of(node.value, node)) {
      if (widened_[node.output].empty() && source.op() == Op::kLoad && !widened_[source.id()].empty())
        widened_[node.output] = "a run showed that what it copies does not fit fp16";
    }
    auto* product = node.as<Contract>();
    if (!product) return;

    const std::vector<Expr> loads = loads_in({product->lhs, product->rhs});
    if (!node.narrowings.empty()) {
      std::string_view reason = values.is_huge(product->lhs) || values.is_huge(product->rhs) ? kHugeConstant : "";
      if (std::ranges::any_of(loads, [&](const Expr& load) { return !widened_[load.id()].empty(); }))
        reason = "a run showed that an operand does not fit fp16";
      // No run checks a product of constants, and it costs nothing.
      if (!reason.empty() || graph_.tensors[node.output].is_known()) product->half_operands = false;
      if (!reason.empty()) graph_.kept_wide.push_back({node.narrowings[0].node, reason});
      if (!product->half_operands) node.narrowings.clear();
    }
    for (const Expr& load : loads)
      feeds_[load.id()] =
          std::max(feeds_[load.id()], product->half_operands ? Feeds::kHalfProduct : Feeds::kWideProducts);
  }

  void settle_output(const Node& node) {
    const TensorId id = node.output;
    Tensor& output = graph_.tensors[id];
    if (output.type != DataType::kFloat32 || output.role != Role::kIntermediate || output.in_place) return;
    if (!widened_[id].empty()) output.why_wide = widened_[id];
    if (!output.why_wide.empty()) return;

    const auto is_half = [&](TensorId input) { return graph_.tensors[input].storage == DataType::kFloat16; };
    const bool is_half_product = node.as<Contract>() && node.as<Contract>()->half_operands;
    if (huge_[id]) {
      output.why_wide = kHugeConstant;
    } else if (centred_unchecked_[id]) {
      output.why_wide = "its mean or its extreme is taken off it, which magnifies its rounding";
    } else if (feeds_[id] == Feeds::kWideProducts) {
      output.why_wide = "the products that read it are in fp32";
    } else if (feeds_[id] != Feeds::kHalfProduct && !is_half_product && std::ranges::none_of(node.inputs(), is_half)) {
      output.why_wide = "it is made of fp32 values, and no product reads it";
    } else {
      output.storage = DataType::kFloat16;
      output.narrowings = {{Kind::kResult, node.origins.back()}};
    }
  }

  Graph& graph_;
  const Widenings& widenings_;
  // For each tensor.
  std::vector<bool> huge_;
  std::vector<bool> centred_unchecked_;
  std::vector<Feeds> feeds_;
  std::vector<std::string_view> widened_;
};

}  // namespace

void plan_precision(Graph& graph, const Uses& uses, const Widenings& widenings) {
  std::vector<Source> sources(graph.tensors.size());
  for (Node& node : graph.nodes) {
    if (std::ranges::any_of(node.inputs(), [&](TensorId id) { return sources[id] != Source::kNoProduct; }))
      sources[node.output] = Source::kSomeProduct;
    if (!is_matrix_product(node)) continue;
    sources[node.output] = loads_in({node.value}).empty() ? Source::kBareProduct : Source::kSomeProduct;
    Contract& product = *node.as<Contract>();
    // A product's weight is rounded in any case, so a tied embedding needs no second copy.
    if (const Expr& weight = product.rhs; weight.op() == Op::kLoad && graph.tensors[weight.id()].contents)
      sources[weight.id()] = Source::kSomeProduct;
    if (product.half_operands) continue;  // They are the model's own.

    const Narrowing narrowing{Kind::kOperands, node.origins.back()};
    std::string_view reason = reason_in(widenings, narrowing);
    if (reason.empty()) reason = why_operands_stay_wide(node, uses.of_tensor[node.output]);
    product.half_operands = reason.empty();
    if (reason.empty()) {
      node.narrowings = {narrowing};
    } else {
      graph.kept_wide.push_back({narrowing.node, reason});
    }
  }
  for (size_t id = 0; id < graph.tensors.size(); ++id) {
    Tensor& tensor = graph.tensors[id];
    if (tensor.type != DataType::kFloat32) continue;
    tensor.why_wide = tensor.keeps_precision
                          ? "its operator needs all of its digits"
                          : why_tensor_stays_wide(uses.of_tensor[id], uses.is_statistic[id], sources[id]);
  }
}

void narrow_tensors(Graph& graph, const Uses& uses, const Widenings& widenings) {
  Narrower(graph, uses, widenings).run();
}

void list_wide_tensors(Graph& graph) {
  for (const Node& node : graph.nodes) {
    const Tensor& output = graph.tensors[node.output];
    if (output.role == Role::kIntermediate && !output.in_place && !output.why_wide.empty())
      graph.kept_wide.push_back({node.origins.back(), output.why_wide});
  }
  std::unordered_set<std::string> listed;
  std::erase_if(graph.kept_wide, [&](const KeptWide& entry) { return !listed.insert(entry.node).second; });
}

}  // namespace pumice::passes
