// RNN, GRU and LSTM. One GEMM projects the inputs of all time steps. A loop on the device then multiplies the hidden
// state at each time step, with the two directions as a batch.
#include <cctype>

#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

using Activation = std::function<Expr(const Expr&)>;

// The activation functions of all directions, in order. activation_alpha and activation_beta have entries only for the
// functions that take such a parameter, so each of those consumes the next entry.
std::vector<Activation> activations_of(const Call& op, std::vector<std::string> defaults, int directions) {
  if (directions == 2) defaults = ir::join(defaults, defaults);
  const auto names = op.find<std::vector<std::string>>("activations").value_or(defaults);
  op.require(names.size() >= defaults.size(), "there are {} activations, not {}", names.size(), defaults.size());
  const auto list = [&](const char* attribute) {
    return [values = op.find<std::vector<float>>(attribute).value_or(std::vector<float>{}),
            next = size_t{0}](float fallback) mutable { return next < values.size() ? values[next++] : fallback; };
  };
  auto alpha = list("activation_alpha");
  auto beta = list("activation_beta");

  const auto named = [&](std::string name) -> Activation {
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (name == "sigmoid") return sigmoid;
    if (name == "tanh") return [](const Expr& x) { return ir::apply(Op::kTanh, {x}); };
    if (name == "relu") return [](const Expr& x) { return maximum(x, 0); };
    if (name == "softsign") return softsign;
    if (name == "softplus") return softplus;
    if (name == "leakyrelu") return [a = alpha(0.01F)](const Expr& x) { return leaky(x, a); };
    if (name == "thresholdedrelu") return [a = alpha(1)](const Expr& x) { return where(less(a, x), x, 0); };
    if (name == "elu") return [a = alpha(1)](const Expr& x) { return elu(x, a); };
    if (name == "affine") return [a = alpha(1), b = beta(0)](const Expr& x) { return a * x + b; };
    if (name == "hardsigmoid")
      return [a = alpha(0.2F), b = beta(0.5F)](const Expr& x) { return clamp(a * x + b, 0, 1); };
    op.require(name == "scaledtanh", "activation '{}' is unknown", name);
    return [a = alpha(1), b = beta(1)](const Expr& x) { return a * ir::apply(Op::kTanh, {b * x}); };
  };
  std::vector<Activation> all;
  all.reserve(defaults.size());
  for (size_t i = 0; i < defaults.size(); ++i) all.push_back(named(names[i]));
  return all;
}

// The index of one element of the hidden state.
struct Unit {
  Dim direction, sequence, unit;
};

// What the three cells share: the checks on their inputs, the loop over time steps, and the layout of their outputs.
class Recurrence {
 public:
  // A state has `parts` vectors: h, and for an LSTM also c.
  Recurrence(Call& op, int gates, int parts, const std::vector<std::string>& activations)
      : op_(op), x_(op.input(0)), real_(evaluated_as(x_.type)), batch_first_(op.flag("layout")), parts_(parts) {
    const std::string direction = op.text("direction", "forward");
    op.require(direction == "forward" || direction == "reverse" || direction == "bidirectional",
               "direction '{}' is unknown", direction);
    directions_ = direction == "bidirectional" ? 2 : 1;
    first_reversed_ = direction == "reverse" ? 0 : 1;
    activations_ = activations_of(op, activations, directions_);

    require_rank(x_, 3, "X");
    require_rank(op.input(2), 3, "R");
    steps_ = x_.shape[batch_first_ ? 1 : 0];
    batch_ = x_.shape[batch_first_ ? 0 : 1];
    units_ = op.input(2).shape[2];
    if (const auto size = op.find<int64_t>("hidden_size"))
      units_ = op.unify(units_, *size, "hidden_size and the size of R");
    require_shape(op, op.input(1), {directions_, gates * units_, x_.shape[2]}, "W");
    require_shape(op, op.input(2), {directions_, gates * units_, units_}, "R");
    if (op.has_input(3)) require_shape(op, op.input(3), {directions_, 2 * gates * units_}, "B");
    if (op.has_input(4)) require_shape(op, op.input(4), {batch_}, "sequence_lens");
    for (int part = 0; part < parts; ++part) {
      if (op.has_input(5 + part))
        require_shape(op, op.input(5 + part), in_layout(directions_, batch_, units_), "the initial state");
    }
    if (op.has_input(7)) require_shape(op, op.input(7), {directions_, 3 * units_}, "P");
    inputs_ = project_inputs();
  }

  // Builds the loop, and returns the operator's outputs. `cell` is called once, for the loop's body. It adds the GEMMs
  // of a time step, and returns a function that gives the new h, and for an LSTM the new c, of one unit.
  using Parts = std::function<std::vector<Expr>(const Unit&)>;
  std::vector<Value> run(const std::function<Parts()>& cell) {
    history_ = op_.state(real_, {steps_ + 1, parts_, directions_, batch_, units_}, [&](const Index& i) {
      const auto initial = [&](size_t input) {
        return op_.has_input(input) ? op_.input(input)(in_layout(i[2], i[3], i[4])) : cast(0, real_);
      };
      return where(below(i[1], 1), initial(5), initial(4 + parts_));
    });
    op_.repeat(steps_, [&](const Dim& step) {
      const Parts parts_at = cell();
      NodeBuilder node(op_);
      const Index i = node.keep(slice(history_.shape, 1));
      const std::vector<Expr> parts = parts_at({i[1], i[2], i[3]});
      history_ = node.update(history_, join({step + 1}, i), where(below(i[0], 1), parts.front(), parts.back()));
    });
    return outputs();
  }

  // The remaining methods are for `cell` to call. Gates are numbered in the order that W stacks them.
  //
  // h (part 0) or c (part 1) before this time step.
  Expr state(const Unit& at, int part = 0) const {
    return history_({Dim::iteration(), part, at.direction, at.sequence, at.unit});
  }

  // W x + bias for one gate, at this time step. A sequence that has already ended reads some valid input, and the state
  // that results is never used.
  Expr input_term(const Unit& at, int gate) const {
    const Dim time = max(time_of(at.direction, at.sequence, Dim::iteration()), 0);
    return inputs_({time, at.sequence, at.direction * op_.input(1).shape[1] + gate * units_ + at.unit});
  }

  // Adds the GEMM R * `operand` + bias for `count` gates from number `first`. Returns a function that reads the result.
  std::function<Expr(const Unit&, int gate)> recurrent_term(int first, int count,
                                                            const std::function<Expr(const Unit&)>& operand) {
    NodeBuilder node(op_);
    const Index i = node.keep(Shape{directions_, batch_, count * units_});
    const Dim k = node.reduce(units_);
    const Dim row = first * units_ + i[2];
    const Expr sum = node.contract(operand({i[0], i[1], k}), op_.input(2)({i[0], row, k}), x_.type);
    const Value terms = node.store(real_, i, sum + bias(i[0], op_.input(2).shape[1] + row));
    return [=, units = units_](const Unit& at, int gate) {
      return terms({at.direction, at.sequence, (gate - first) * units + at.unit});
    };
  }

  Expr activate(size_t which, const Unit& at, const Expr& x) const {
    return where(below(at.direction, 1), activations_[which](x),
                 activations_[which + activations_.size() / 2 * (directions_ - 1)](x));
  }
  Expr gate(size_t which, const Unit& at, const Expr& x) const {
    const auto limit = op_.find<float>("clip");
    return activate(which, at, limit ? clamp(x, -*limit, *limit) : x);
  }
  Expr peephole(const Unit& at, int gate, const Expr& cell) const {
    return op_.has_input(7) ? op_.input(7)({at.direction, gate * units_ + at.unit}) * cell : 0;
  }

 private:
  Index in_layout(const Dim& major, const Dim& sequence, const Dim& last) const {
    return batch_first_ ? Index{sequence, major, last} : Index{major, sequence, last};
  }
  Expr bias(const Dim& direction, const Dim& row) const {
    return op_.has_input(3) ? op_.input(3)({direction, row}) : 0;
  }
  Dim length_of(const Dim& sequence) const {
    return op_.has_input(4) ? checked_position(op_, op_.input(4)({sequence}), steps_ + 1, "sequence_lens") : steps_;
  }
  // The position in the input that a time step reads. A reversed direction counts back from the sequence's own end. The
  // same function maps a position to its time step.
  Dim time_of(const Dim& direction, const Dim& sequence, const Dim& step) const {
    return step + (direction + 1 - first_reversed_) * (length_of(sequence) - 1 - 2 * step);
  }

  // W x + bias for all time steps in one GEMM, as [time steps, batch, directions * gates * units].
  Value project_inputs() {
    const Value& weight = op_.input(1);
    NodeBuilder node(op_);
    const Index i = node.keep(Shape{steps_, batch_, directions_ * weight.shape[1]});
    const Dim k = node.reduce(x_.shape[2]);
    const Index row = unflatten(i[2], slice(weight.shape, 0, 2));
    return node.store(
        real_, i, node.contract(x_(in_layout(i[0], i[1], k)), weight(join(row, {k})), x_.type) + bias(row[0], row[1]));
  }

  std::vector<Value> outputs() {
    const Shape all =
        batch_first_ ? Shape{batch_, steps_, directions_, units_} : Shape{steps_, directions_, batch_, units_};
    std::vector<Value> values{op_.map(x_.type, all, [&](Index i) {
      if (batch_first_) i = {i[1], i[2], i[0], i[3]};
      return branch(below(i[0], length_of(i[2])), history_({time_of(i[1], i[2], i[0]) + 1, 0, i[1], i[2], i[3]}), 0);
    })};
    for (int part = 0; part < parts_; ++part) {
      values.push_back(op_.map(x_.type, in_layout(directions_, batch_, units_), [&](Index i) {
        i = in_layout(i[0], i[1], i[2]);
        // The final state of an empty sequence is zeros and not the initial state, as on ONNX Runtime's CPU provider.
        return where(below(length_of(i[1]), 1), 0, history_(join({length_of(i[1]), part}, i)));
      }));
    }
    return values;
  }

  Call& op_;
  const Value& x_;
  DataType real_;
  bool batch_first_;
  int parts_;
  int directions_ = 1;
  int first_reversed_ = 1;
  std::vector<Activation> activations_;
  Dim steps_, batch_, units_;
  Value inputs_;
  Value history_;  // The state before each time step, and after the last.
};

Outputs lower_rnn(Call& op) {
  Recurrence net(op, 1, 1, {"Tanh"});
  return net.run([&] {
    const auto recurrent = net.recurrent_term(0, 1, [&](const Unit& at) { return net.state(at); });
    return [&, recurrent](const Unit& at) {
      return std::vector{net.gate(0, at, net.input_term(at, 0) + recurrent(at, 0))};
    };
  });
}

Outputs lower_gru(Call& op) {
  enum Gate : uint8_t { kUpdate, kReset, kHidden };
  const bool resets_last = op.flag("linear_before_reset");
  Recurrence net(op, 3, 1, {"Sigmoid", "Tanh"});
  return net.run([&] {
    const auto recurrent = net.recurrent_term(0, resets_last ? 3 : 2, [&](const Unit& at) { return net.state(at); });
    const auto gate = [&, recurrent](const Unit& at, Gate which) {
      return net.gate(0, at, net.input_term(at, which) + recurrent(at, which));
    };
    const auto hidden =
        resets_last ? recurrent
                    : net.recurrent_term(kHidden, 1, [&](const Unit& at) { return gate(at, kReset) * net.state(at); });
    return [&, gate, hidden](const Unit& at) {
      const Expr proposal =
          net.gate(1, at, net.input_term(at, kHidden) + hidden(at, kHidden) * (resets_last ? gate(at, kReset) : 1));
      return std::vector{(1 - gate(at, kUpdate)) * proposal + gate(at, kUpdate) * net.state(at)};
    };
  });
}

Outputs lower_lstm(Call& op) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCell };
  Recurrence net(op, 4, 2, {"Sigmoid", "Tanh", "Tanh"});
  return net.run([&] {
    const auto recurrent = net.recurrent_term(0, 4, [&](const Unit& at) { return net.state(at); });
    return [&, recurrent](const Unit& at) {
      const auto sum = [&](Gate which) { return net.input_term(at, which) + recurrent(at, which); };
      const auto gate = [&](Gate which, const Expr& seen) {
        return net.gate(0, at, sum(which) + net.peephole(at, which, seen));
      };
      const Expr before = net.state(at, 1);
      const Expr forget = op.flag("input_forget") ? 1 - gate(kInput, before) : gate(kForget, before);
      const Expr cell = forget * before + gate(kInput, before) * net.gate(1, at, sum(kCell));
      return std::vector{gate(kOutput, cell) * net.activate(2, at, cell), cell};
    };
  });
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", 7, kFloats,
       Signature(6, 2,
                 "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"),
       lower_gru},
      {"LSTM", 7, kFloats,
       Signature(8, 3, "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"),
       lower_lstm},
      {"RNN", 7, kFloats,
       Signature(6, 2, "activation_alpha activation_beta activations clip direction hidden_size layout"), lower_rnn},
  };
}

}  // namespace pumice::ops
