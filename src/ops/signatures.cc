#include "ops/signatures.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <utility>

#include "ops/registry.h"

namespace pumice::ops {
namespace {

// Names are parted by spaces. List an attribute only once the lowering honours it, or its objection declines it.
//
// A few are listed though they change no result:
// - accuracy_level, softmax_precision and stash_type name a working precision. Pumice's is fp32, or that of float64
// data.
// - chunk_size and TopK's sorted leave the implementation a choice.
// - is_packed_batching, mask_index_type and num_outputs repeat what the inputs and outputs show.
// - Dropout's ratio is for training, and pool_strings for an input of strings.
struct Row {
  std::string_view operators;
  size_t inputs = 0;
  size_t outputs = 0;
  std::string_view attributes;
};
constexpr size_t kAny = Signature::kAnyNumber;

constexpr auto kStandard = std::to_array<Row>({
    {"Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Det Erf Exp Floor GlobalAveragePool "
     "GlobalMaxPool HardSwish Identity IsNaN Log Mish Neg NonZero Not OptionalGetElement OptionalHasElement "
     "Reciprocal Relu Round Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Tan Tanh",
     1, 1},
    {"Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Expand Greater GreaterOrEqual Less LessOrEqual MatMul Mul "
     "Or PRelu Pow Sub Tile Xor",
     2, 1},
    {"Affine HardSigmoid ParametricSoftplus ScaledTanh", 1, 1, "alpha beta"},
    {"AffineGrid", 2, 1, "align_corners"},
    {"ArgMax ArgMin", 1, 1, "axis keepdims select_last_index"},
    {"Attention", 7, 4,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision"},
    {"AveragePool", 1, 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"BatchNormalization", 5, 5, "epsilon momentum spatial training_mode"},
    {"Bernoulli", 1, 1, "dtype seed"},
    {"BitCast", 1, 1, "to"},
    {"BitShift", 2, 1, "direction"},
    {"BlackmanWindow HammingWindow HannWindow", 1, 1, "output_datatype periodic"},
    {"Cast", 1, 1, "round_mode saturate to"},
    {"CastLike", 2, 1, "round_mode saturate"},
    {"CausalConvWithState", 4, 2, "activation"},
    {"Celu Elu LeakyRelu Swish ThresholdedRelu", 1, 1, "alpha"},
    {"CenterCropPad Squeeze Unsqueeze", 2, 1, "axes"},
    {"Clip", 3, 1, "max min"},
    {"Col2Im", 3, 1, "dilations pads strides"},
    {"Compress Gather GatherElements", 2, 1, "axis"},
    {"Concat", kAny, 1, "axis"},
    {"ConstantOfShape", 1, 1, "value"},
    {"Conv", 3, 1, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvInteger", 4, 1, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", 3, 1, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"Crop", 1, 1, "border scale"},
    {"CumProd CumSum", 2, 1, "exclusive reverse"},
    {"DFT", 3, 1, "axis inverse onesided"},
    {"DeformConv", 5, 1, "dilations group kernel_shape offset_group pads strides"},
    {"DepthToSpace SpaceToDepth", 1, 1, "blocksize mode"},
    {"DequantizeLinear", 3, 1, "axis block_size output_dtype"},
    {"Dropout", 3, 2, "ratio seed"},
    {"DynamicQuantizeLinear", 1, 3},
    {"Einsum", kAny, 1, "equation"},
    {"EyeLike", 1, 1, "dtype k"},
    {"Flatten Hardmax LogSoftmax Softmax", 1, 1, "axis"},
    {"GRU", 6, 2, "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
    {"GatherND", 2, 1, "batch_dims"},
    {"Gelu", 1, 1, "approximate"},
    {"Gemm", 3, 1, "alpha beta transA transB"},
    {"GlobalLpPool", 1, 1, "p"},
    {"GridSample", 2, 1, "align_corners mode padding_mode"},
    {"GroupNormalization", 3, 1, "epsilon num_groups stash_type"},
    {"If", 1, kAny, "else_branch then_branch"},
    {"ImageScaler", 1, 1, "bias scale"},
    {"InstanceNormalization", 3, 1, "epsilon"},
    {"IsInf", 1, 1, "detect_negative detect_positive"},
    {"LRN", 1, 1, "alpha beta bias size"},
    {"LSTM", 8, 3, "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
    {"LayerNormalization", 3, 3, "axis epsilon stash_type"},
    {"LinearAttention", 6, 2, "chunk_size kv_num_heads q_num_heads scale update_rule"},
    {"LpNormalization", 1, 1, "axis p"},
    {"LpPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MatMulInteger", 4, 1},
    {"Max Mean Min Sum", kAny, 1},
    {"MaxPool", 1, 2, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxRoiPool", 2, 1, "pooled_shape spatial_scale"},
    {"MaxUnpool", 3, 1, "kernel_shape pads strides"},
    {"MeanVarianceNormalization", 1, 1, "across_channels axes normalize_variance"},
    {"MelWeightMatrix", 5, 1, "output_datatype"},
    {"Mod", 2, 1, "fmod"},
    {"Multinomial", 1, 1, "dtype sample_size seed"},
    {"NegativeLogLikelihoodLoss", 3, 1, "ignore_index reduction"},
    {"NonMaxSuppression", 5, 1, "center_point_box"},
    {"OneHot Scatter", 3, 1, "axis"},
    {"Pad", 4, 1, "mode pads value"},
    {"QLinearConv", 9, 1, "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearMatMul", 8, 1},
    {"QuantizeLinear", 3, 1, "axis block_size output_dtype precision saturate"},
    {"RMSNormalization", 2, 1, "axis epsilon stash_type"},
    {"RNN", 6, 2, "activation_alpha activation_beta activations clip direction hidden_size layout"},
    {"RandomNormal", 0, 1, "dtype mean scale seed shape"},
    {"RandomNormalLike", 1, 1, "dtype mean scale seed"},
    {"RandomUniform", 0, 1, "dtype high low seed shape"},
    {"RandomUniformLike", 1, 1, "dtype high low seed"},
    {"Range", 3, 1, "stash_type"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
     "ReduceSumSquare",
     2, 1, "axes keepdims noop_with_empty_axes"},
    {"Reshape", 2, 1, "allowzero"},
    {"Resize", 4, 1,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode"},
    {"ReverseSequence", 2, 1, "batch_axis time_axis"},
    {"RoiAlign", 3, 1, "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {"RotaryEmbedding", 4, 1, "interleaved num_heads rotary_embedding_dim"},
    {"STFT", 4, 1, "onesided"},
    {"ScatterElements", 3, 1, "axis reduction"},
    {"ScatterND", 3, 1, "reduction"},
    {"Selu", 1, 1, "alpha gamma"},
    {"Shape", 1, 1, "end start"},
    {"Shrink", 1, 1, "bias lambd"},
    {"SimplifiedLayerNormalization", 2, 2, "axis epsilon stash_type"},
    {"Slice", 5, 1, "axes ends starts"},
    {"SoftmaxCrossEntropyLoss", 3, 2, "ignore_index reduction"},
    {"Split", 2, kAny, "axis num_outputs split"},
    {"SwiGLU", 2, 1, "alpha"},
    {"TensorScatter", 3, 1, "axis mode"},
    {"TfIdfVectorizer", 1, 1,
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s pool_strings "
     "weights"},
    {"TopK", 2, 2, "axis k largest sorted"},
    {"Transpose", 1, 1, "perm"},
    {"Trilu", 2, 1, "upper"},
    {"Unique", 1, 4, "axis sorted"},
    {"Upsample", 2, 1, "mode scales"},
    {"Where", 3, 1},
});

constexpr auto kMicrosoft = std::to_array<Row>({
    {"Attention", 7, 2,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
     "unidirectional"},
    {"BiasAdd GemmFastGelu", 3, 1},
    {"BiasGelu BiasSplitGelu FastGelu MatMulInteger16", 2, 1},
    {"BiasSoftmax", 2, 1, "axis is_inner_broadcast"},
    {"ConvTransposeWithDynamicPads", 4, 1, "auto_pad dilations group kernel_shape output_padding strides"},
    {"DequantizeLinear QuantizeLinear", 3, 1, "axis"},
    {"DynamicQuantizeLSTM", 12, 3,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"DynamicQuantizeMatMul QLinearSigmoid", 5, 1},
    {"EmbedLayerNormalization", 9, 3, "epsilon mask_index_type"},
    {"FusedConv", 4, 1, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"FusedGemm", 3, 1, "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"FusedMatMul", 2, 1, "alpha transA transB transBatchA transBatchB"},
    {"FusedMatMulActivation", 2, 1,
     "activation activation_alpha activation_axis activation_beta activation_gamma alpha transA transB transBatchA "
     "transBatchB"},
    {"GatherBlockQuantized", 4, 1, "bits block_size gather_axis quantize_axis"},
    {"Gelu", 1, 1},
    {"GroupNorm", 3, 1, "activation channels_last epsilon groups"},
    {"GroupQueryAttention", 17, 4,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads "
     "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax "
     "softcap v_quant_type"},
    {"MatMulIntegerToFloat", 7, 1},
    {"MatMulNBits", 6, 1, "K N accuracy_level bits block_size weight_prepacked"},
    {"MultiHeadAttention", 10, 4, "mask_filter_value num_heads scale unidirectional"},
    {"NhwcConv", 3, 1, "auto_pad dilations group kernel_shape pads strides"},
    {"QAttention", 9, 2, "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    {"QEmbedLayerNormalization", 18, 2, "epsilon"},
    {"QGemm", 9, 1, "alpha transA transB"},
    {"QLinearAdd QLinearMul", 8, 1},
    {"QLinearAveragePool", 5, 1, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", kAny, 1, "axis"},
    {"QLinearConv", 9, 1, "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"QLinearGlobalAveragePool", 5, 1, "channels_last"},
    {"QLinearLeakyRelu", 5, 1, "alpha"},
    {"QLinearReduceMean", 5, 1, "axes keepdims"},
    {"QLinearSoftmax", 5, 1, "axis opset"},
    {"QLinearWhere", 9, 1},
    {"QuickGelu", 1, 1, "alpha"},
    {"RotaryEmbedding", 4, 1, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {"SkipGroupNorm", 5, 2, "activation channels_last epsilon groups"},
    {"SkipLayerNormalization", 5, 4, "epsilon"},
    {"SkipSimplifiedLayerNormalization", 4, 4, "epsilon"},
    {"TransposeMatMul", 2, 1, "alpha transA transB"},
});

std::set<std::string_view> words_of(std::string_view text) {
  std::set<std::string_view> words;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    words.insert(word);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return words;
}

using Table = std::map<std::pair<std::string_view, std::string_view>, Signature>;

Table make_table() {
  Table table;
  const auto add = [&](std::string_view domain, std::span<const Row> rows) {
    for (const Row& row : rows) {
      for (const std::string_view name : words_of(row.operators)) {
        table[{domain, name}] = {row.inputs, row.outputs, words_of(row.attributes)};
      }
    }
  };
  add("", kStandard);
  add(kMicrosoftDomain, kMicrosoft);
  return table;
}

}  // namespace

const Signature& signature_of(std::string_view domain, std::string_view name) {
  static const Table table = make_table();
  const auto found = table.find({domain, name});
  ensure(found != table.end(), "every operator has a signature");
  return found->second;
}

}  // namespace pumice::ops
