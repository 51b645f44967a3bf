// CausalConvWithState, both ONNX's and com.microsoft's: a depthwise causal convolution in one dimension, which carries
// its last inputs from one run to the next.
#include <fmt/format.h>

#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/lowering/state_window.h"

namespace pumice::ops {
namespace {

// The input, the output and the state are all [batch, channel, time], or all [batch, time, channels...].
class TimeSeries {
 public:
  TimeSeries(Call& op, const Shape& input) : is_channels_last_(op.flag("channels_last")), batch_(input.at(0)) {
    op.require(input.size() == 3 || (is_channels_last_ && input.size() > 3), "the input must have rank 3");
    channel_axes_ = is_channels_last_ ? slice(input, 2) : Shape{input[1]};
  }

  Shape shape(const Dim& length) const {
    return is_channels_last_ ? join({batch_, length}, channel_axes_) : Shape{batch_, channel_axes_[0], length};
  }
  Dim channels() const { return element_count(channel_axes_); }
  Dim channel(const Index& i) const { return is_channels_last_ ? flatten(slice(i, 2), channel_axes_) : i[1]; }
  Dim time(const Index& i) const { return i[time_axis()]; }
  Index at_time(Index i, const Dim& time) const {
    i[time_axis()] = time;
    return i;
  }

 private:
  int time_axis() const { return is_channels_last_ ? 1 : 2; }

  bool is_channels_last_;
  Dim batch_;
  Shape channel_axes_;
};

Outputs lower_causal_conv_with_state(Call& op) {
  const Value& x = op.input(0);
  const Value& weight = op.input(1);
  op.require(x.rank() >= 3, "the input must have rank 3");
  const TimeSeries series(op, x.shape);
  require_rank(weight, 3, "the weights");
  require_shape(op, weight, {series.channels(), 1, weight.shape[2]}, "the weights");
  op.require(op.at_most(1, weight.shape[2]), "the kernel is empty");
  if (op.has_input(2)) require_shape(op, op.input(2), {series.channels()}, "the bias");
  const std::string activation = op.text("activation", "none");
  op.require(activation == "none" || activation == "silu" || activation == "swish", "activation '{}' is unknown",
             activation);

  const int64_t dilation = count_attribute(op, "dilation", 1);
  const Dim held = (weight.shape[2] - 1) * dilation;
  const Dim tokens = series.time(x.shape);
  const StateWindow window(op);
  const Formula past = window.latest(3, series.shape(held));
  // Reads the concatenation of the past state and the input, along time.
  const auto sample = [&](const Index& i, const Dim& time) {
    return branch(below(time, held), past(series.at_time(i, time)), x(series.at_time(i, time - held)));
  };

  NodeBuilder node(op);
  const Index i = node.keep(x.shape);
  const Dim tap = node.reduce(weight.shape[2]);
  const Expr sum = node.sum(sample(i, series.time(i) + tap * dilation) * weight({series.channel(i), 0, tap}));
  const Expr y = sum + (op.has_input(2) ? op.input(2)({series.channel(i)}) : 0);
  const Value present = op.map(x.type, window.around(series.shape(held)), [&](const Index& at) {
    if (window.slots() == 0) return sample(at, tokens + series.time(at));
    const Dim taken = tokens - window.slots() + 1 + at[0];
    return branch(below(0, taken), sample(slice(at, 1), taken + series.time(slice(at, 1))), 0);
  });
  return std::vector{node.store(x.type, i, activation == "none" ? y : silu(y)), present};
}

std::optional<std::string> uses_extension(const Candidate& candidate) {
  const std::vector<std::string>& outputs = candidate.node.outputs;
  if (outputs.size() > 2 && !outputs[2].empty()) return "Pumice captures no state updates";
  for (const auto& [name, plain] : {std::pair<const char*, int64_t>{"ndim", 1},
                                    {"input_channel_offset", 0},
                                    {"input_channels", 0},
                                    {"state_channels_last", -1},
                                    {"state_length", 0},
                                    {"state_update_capacity", 0}}) {
    if (candidate.node.differs(name, plain)) return fmt::format("Pumice has it only with {} = {}", name, plain);
  }
  return std::nullopt;
}

}  // namespace

Operators causal_conv_operators() {
  return {
      {"CausalConvWithState", 27, kFloats, Signature(4, 2, "activation"), lower_causal_conv_with_state},
      microsoft({"CausalConvWithState", 1, kFloats,
                 Signature(4, 3,
                           "activation channels_last dilation input_channel_offset input_channels ndim "
                           "state_channels_last state_length state_update_capacity state_window"),
                 lower_causal_conv_with_state, uses_extension}),
  };
}

}  // namespace pumice::ops
