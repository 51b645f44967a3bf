// com.microsoft's MoE and QMoE: a sparse mixture of experts (Shazeer et al., arXiv:1701.06538). The device picks each
// token's experts, and both layers are grouped GEMMs, which read only the experts that some token has.
#include <fmt/format.h>

#include <limits>

#include "ir/codes.h"
#include "ops/algorithms/grouping.h"
#include "ops/algorithms/sort.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/quantized/affine.h"

namespace pumice::ops {
namespace {

constexpr size_t kInput = 0;
constexpr size_t kRouterLogits = 1;
constexpr size_t kRouterWeights = 14;  // This and the next are QMoE's.
constexpr size_t kFirstActivationScale = 17;

// One layer of all the experts.
struct Layer {
  Shape shape;  // [expert, output, input].
  Formula weight;
  std::optional<Value> bias;
};

// The first layer, the second, and the one beside the first whose results its activations gate.
enum class Place : uint8_t { kFirst, kSecond, kGated };
using LayerReader = std::optional<Layer> (*)(Call& op, Place place, const Dim& inputs);

// Older models declare the weights as [expert, input, output], though their elements are in the usual order.
Value in_plain_shape(Call& op, const Value& weights, const Dim& inputs, int per_element) {
  require_rank(weights, 3, "the experts' weights");
  const Shape& given = weights.shape;
  const auto row = exact_div(inputs, per_element);
  if (!row || op.equals(given[2], *row) || !op.equals(given[1], inputs)) return weights;
  return op.map(weights.type, {given[0], given[2] * per_element, *row}, [&](const Index& i) {
    return weights(join({i[0]}, unflatten(i[1] * *row + i[2], slice(given, 1, 3))));
  });
}

std::optional<Layer> float_layer(Call& op, Place place, const Dim& inputs) {
  const size_t input = 2 + 2 * static_cast<size_t>(place);
  if (place == Place::kGated && !op.has_input(input)) return std::nullopt;
  const Value weights = in_plain_shape(op, op.input(input), inputs, 1);
  return Layer{weights.shape, weights, optional_input(op, input + 1)};
}

Layer integer_layer(Call& op, size_t number, const Value& given, const Value& scales, const Dim& inputs) {
  const int64_t width =
      op.integer(fmt::format("fc{}_expert_weight_bits", number + 1), op.integer("expert_weight_bits", 4));
  op.require(width == 2 || width == 4 || width == 8, "the weights have {} bits, not 2, 4 or 8", width);
  const auto bits = static_cast<int>(width);
  const Value bytes = in_plain_shape(op, given, inputs, 8 / bits);
  const Shape shape{bytes.shape[0], bytes.shape[1], bytes.shape[2] * (8 / bits)};
  // Without blocks, a scale is for a whole output, and the zero points are packed along those.
  int64_t block = 0;
  if (scales.rank() == 3)
    block = op.integer("block_size", 0) == 0 ? op.value_of(shape[2]) : count_attribute(op, "block_size");
  const auto of_block = [=](const Index& i) {
    return block == 0 ? slice(i, 0, 2) : Index{i[0], i[1], floor_div(i[2], block)};
  };
  Shape blocks = of_block({shape[0], shape[1], shape[2] + block - 1});
  require_shape(op, scales, blocks, "the scales");
  const std::optional<Value> zero_points = optional_input(op, 11 + number);
  blocks.back() = ceil_div(blocks.back(), 8 / bits);
  if (zero_points) require_shape(op, *zero_points, blocks, "the zero points");
  return {shape, [=](const Index& i) {
            const Expr zero_point = zero_points ? code_at(*zero_points, of_block(i), bits) : 1 << (bits - 1);
            return dequantized(code_at(bytes, i, bits), zero_point, scales(of_block(i)));
          }};
}

// MXFP4 and NVFP4. Their bytes are [expert, input, output / 2].
Layer fp4_layer(Call& op, size_t number, const Value& bytes, const Value& scales, int64_t block) {
  const Shape shape{bytes.shape[0], 2 * bytes.shape[2], bytes.shape[1]};
  require_shape(op, scales, {shape[0], shape[1], ceil_div(shape[2], block)}, "the scales");
  const Value& of_expert = op.input(15 + number);
  require_shape(op, of_expert, {shape[0]}, "the global scales");
  return {shape, [=](const Index& i) {
            return ir::decode(DataType::kFloat4E2M1, code_at(bytes, {i[0], i[2], i[1]}, 4)) *
                   (scales({i[0], i[1], floor_div(i[2], block)}) * of_expert({i[0]}));
          }};
}

std::optional<Layer> quantized_layer(Call& op, Place place, const Dim& inputs) {
  const auto number = static_cast<size_t>(place);
  const size_t input = 2 + 3 * number;
  if (place == Place::kGated && !op.has_input(input)) return std::nullopt;
  const Value& bytes = op.input(input);
  require_rank(bytes, 3, "the experts' weights");
  const std::string kind = op.text("quant_type", "int");
  Layer layer = kind == "int" ? integer_layer(op, number, bytes, op.input(input + 1), inputs)
                              : fp4_layer(op, number, bytes, op.input(input + 1), kind == "fp4" ? 32 : 16);
  layer.bias = optional_input(op, input + 2);
  return layer;
}

class Mixture {
 public:
  Mixture(Call& op, LayerReader read) : op_(op), read_(read), x_(op.input(kInput)), logits_(op.input(kRouterLogits)) {
    op.require(x_.rank() == 2 || x_.rank() == 3, "the input must have rank 2 or 3");
    leading_ = slice(x_.shape, 0, x_.rank() - 1);
    require_rank(logits_, 2, "router_probs");
    tokens_ = op.unify(logits_.shape[0], element_count(leading_), "the numbers of tokens");
    experts_ = logits_.shape[1];
    k_ = count_attribute(op, "k", 1);
    op.require(op.at_most(k_, experts_), "k is {}, with {} experts", k_, op.value_of(experts_));
  }

  Outputs lower() {
    if (op_.equals(element_count(x_.shape), 0)) return x_;
    // Of two experts with equal logits the later wins, as on ONNX Runtime's CPU provider.
    const Value from_end = argsort(op_, tokens_, experts_, k_, [&](const Dim& token, const Dim& place) {
      return descending(sort_key(logits_({token, experts_ - 1 - place})));
    });
    const Value choices = op_.map(DataType::kInt32, from_end.shape, [&](const Index& i) {
      return size_as(experts_ - 1, DataType::kInt32) - from_end(i);
    });
    const Grouping grouping(op_, choices, experts_);

    const Formula token = [&](const Index& i) {
      return x_(join(unflatten(floor_div(grouping.item_in(i[0]), k_), leading_), {i[1]}));
    };
    const Dim& width = x_.shape.back();
    const auto hidden = [&](Place place) -> std::optional<Value> {
      const auto layer = read_(op_, place, width);
      if (!layer) return std::nullopt;
      return multiply(grouping, token, width, *layer, std::identity());
    };
    const auto [activated, gains] = narrowed(activate(hidden(Place::kFirst).value(), hidden(Place::kGated)));
    const Layer second = read_(op_, Place::kSecond, activated.shape[1]).value();
    op_.unify(second.shape[1], width, "the sizes of the experts' outputs and of the input");
    const Value results = multiply(
        grouping, activated, activated.shape[1], second, [&](const Dim& row) { return grouping.item_in(row); }, gains);

    const Value weights = mixing_weights(choices);
    NodeBuilder node(op_);
    const Index i = node.keep(x_.shape);
    const Dim own = flatten(slice(i, 0, leading_.size()), leading_);
    const Dim j = node.reduce(k_);
    return node.store(x_.type, i, node.sum(weights({own, j}) * results({own * k_ + j, i.back()})));
  }

 private:
  struct Activations {
    Shape shape;  // [row, unit].
    Formula value;
  };

  // In the input's type. A row that would overflow float16 is divided by its gain, and any other has a gain of 1.
  std::pair<Value, std::optional<Value>> narrowed(const Activations& rows) const {
    if (x_.type != DataType::kFloat16) return {op_.map(x_.type, rows.shape, rows.value), std::nullopt};
    constexpr double kLargest = 32768;
    NodeBuilder node(op_);
    const Dim row = node.keep(rows.shape[0]);
    const Expr peak = node.combine(Op::kMax, magnitude(rows.value({row, node.reduce(rows.shape[1])})));
    const Value gains = node.store(DataType::kFloat32, {row}, maximum(peak * (1 / kLargest), 1));
    return {op_.map(x_.type, rows.shape, [&](const Index& i) { return rows.value(i) / gains({i[0]}); }), gains};
  }

  // `rows` is over [row, input]. The result has each row's outputs at `place_of(row)`.
  Value multiply(const Grouping& grouping, const Formula& rows, const Dim& inputs, const Layer& layer,
                 const std::function<Dim(const Dim&)>& place_of, const std::optional<Value>& gains = {}) const {
    op_.unify(layer.shape[0], experts_, "the numbers of experts");
    op_.unify(layer.shape[2], inputs,
              "the sizes of a layer's inputs and of its weights (in ONNX Runtime's plain order)");
    if (layer.bias) require_shape(op_, *layer.bias, slice(layer.shape, 0, 2), "the experts' bias");
    NodeBuilder node(op_);
    const auto [expert, row, n, k, groups] = grouping.add_loops(node, layer.shape[1], inputs);
    const Expr sum = node.contract(rows({row, k}), layer.weight({expert, n, k}), x_.type);
    node.group_by(groups);
    return node.store(DataType::kFloat32, {tokens_ * k_, layer.shape[1]}, {place_of(row), n},
                      (gains ? sum * (*gains)({row}) : sum) + (layer.bias ? (*layer.bias)({expert, n}) : 0));
  }

  Activations activate(const Value& first, const std::optional<Value>& gated) const {
    const std::string name = op_.text("activation_type", "relu");
    const bool is_glu = name == "swiglu" || name == "geglu";
    if (gated) require_shape(op_, *gated, first.shape, "the results of fc3");
    // Without fc3, a gated unit has both halves in the first layer: one after the other, or else interleaved.
    const bool is_fused = is_glu && !gated;
    const Dim units = is_fused ? divide_evenly(op_, first.shape[1], 2, "the outputs of fc1") : first.shape[1];
    const bool is_interleaved = op_.integer("swiglu_fusion", 0) != 2;
    const Formula value = [=, this](const Index& i) {
      const auto half = [&](int which) {
        return first({i[0], is_interleaved ? 2 * i[1] + which : i[1] + which * units});
      };
      const Expr gate = is_fused ? half(0) : first(i);
      const Expr linear = is_fused ? half(1) : gated ? (*gated)(i) : 1;
      return name == "swiglu" ? swiglu(gate, linear) : activation(name, gate) * linear;
    };
    return {{first.shape[0], units}, value};
  }

  Expr swiglu(const Expr& gate, const Expr& linear) const {
    const float limit = op_.real("swiglu_limit", std::numeric_limits<float>::infinity());
    const auto swish = [&](const Expr& x) { return x * sigmoid(x * op_.real("activation_alpha", 1)); };
    const Expr opened =
        op_.flag("swiglu_limit_after_activation") ? minimum(swish(gate), limit) : swish(minimum(gate, limit));
    return opened * (clamp(linear, -limit, limit) + op_.real("activation_beta", 0));
  }

  static Expr activation(const std::string& name, const Expr& x) {
    if (name == "relu") return maximum(x, 0);
    if (name == "relu2") return maximum(x, 0) * maximum(x, 0);
    if (name == "gelu" || name == "geglu") return gelu_by_tanh(x);
    if (name == "silu") return silu(x);
    Call::require(name == "identity", "activation_type '{}' is unknown", name);
    return x;
  }

  // For each of a token's choices.
  Value mixing_weights(const Value& choices) const {
    const bool normalizes = op_.flag("normalize_routing_weights");
    const auto chosen = [&](const Value& scores, const Dim& token, const Dim& j) {
      return scores({token, Dim::of(choices({token, j}))});
    };
    NodeBuilder node(op_);
    const Dim token = node.keep(tokens_);
    if (op_.has_input(kRouterWeights)) {
      require_shape(op_, op_.input(kRouterWeights), logits_.shape, "router_weights");
      const Dim j = node.reduce(k_);
      const Expr given = chosen(op_.input(kRouterWeights), token, j);
      const Expr total = node.sum(given);
      return node.store(DataType::kFloat32, {token, j}, normalizes ? where(equal(total, 0), 0, given / total) : given);
    }
    if (op_.flag("use_sparse_mixer")) {
      // SparseMixer (Liu et al., arXiv:2409.12136): a softmax over the remaining experts that come near the chosen one.
      constexpr double kJitter = 0.01;
      op_.require(k_ == 2, "use_sparse_mixer needs a k of 2");
      const Dim j = node.keep(k_);
      const Dim expert = node.reduce(experts_);
      const Expr best = chosen(logits_, token, j);
      const Expr other = logits_({token, expert});
      const Expr is_taken = below(0, j) & within(expert - Dim::of(choices({token, 0})), 1);
      const Expr is_far = less(2 * kJitter * maximum(magnitude(other), best), best - other);
      return node.store(DataType::kFloat32, {token, j}, 1 / node.sum(where(is_taken | is_far, 0, exp(other - best))));
    }
    const Dim j = normalizes ? node.reduce(k_) : node.keep(k_);
    const Expr largest = chosen(logits_, token, 0);
    const Expr own = exp(chosen(logits_, token, j) - largest);
    const Expr total = node.sum(normalizes ? own : exp(logits_({token, node.reduce(experts_)}) - largest));
    return node.store(DataType::kFloat32, {token, j}, own / total);
  }

  Call& op_;
  LayerReader read_;
  const Value& x_;
  const Value& logits_;
  Shape leading_;  // The input's axes of tokens.
  Dim tokens_;
  Dim experts_;
  int64_t k_ = 0;
};

std::optional<std::string> other_weight_format(const Candidate& candidate) {
  const Node& node = candidate.node;
  if (node.differs("weights_prepacked", int64_t{-1}) && node.differs("weights_prepacked", int64_t{0}))
    return "its weights are packed for another provider";
  if (node.differs("quant_type", "int") && node.differs("quant_type", "fp4") && node.differs("quant_type", "nvfp4"))
    return "Pumice has it only with a quant_type of int, fp4 or nvfp4";
  for (size_t input = kFirstActivationScale; input < node.inputs.size(); ++input) {
    if (node.has_input(input)) return "Pumice does not quantise its activations";
  }
  for (const char* prefix : {"", "fc1_", "fc2_", "fc3_"}) {
    const Attribute* bits = node.find(fmt::format("{}expert_weight_bits", prefix));
    if (bits && *bits == Attribute(int64_t{3})) return "Pumice has no weights of 3 bits";
  }
  return std::nullopt;
}

}  // namespace

Operators mixture_of_experts_operators() {
  constexpr TypeSet kReal{DataType::kBfloat16, DataType::kFloat16, DataType::kFloat32};
  return {
      microsoft({"MoE", 1, kReal,
                 Signature(8, 1,
                           "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion "
                           "swiglu_limit swiglu_limit_after_activation use_sparse_mixer"),
                 [](Call& op) { return Mixture(op, float_layer).lower(); }}),
      microsoft({"QMoE", 1, kReal,
                 Signature(21, 1,
                           "accuracy_level activation_alpha activation_beta activation_type block_size "
                           "expert_weight_bits fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k "
                           "normalize_routing_weights quant_type swiglu_fusion swiglu_limit "
                           "swiglu_limit_after_activation use_sparse_mixer weights_prepacked"),
                 [](Call& op) { return Mixture(op, quantized_layer).lower(); }, other_weight_format}),
  };
}

}  // namespace pumice::ops
