// Group and instance normalisation.
#include "ops/lowering/checks.h"
#include "ops/lowering/composition.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/nn/moments.h"

namespace pumice::ops {
namespace {

// Normalises each group of an image's channels. InstanceNormalization is the case of one channel in a group. With
// `scales_groups`, the scale and the bias have an entry for each group, and otherwise for each channel.
Value normalize_groups(Call& op, const Dim& groups, bool scales_groups) {
  const Value& x = op.input(0);
  const Dim group_size = groups == x.shape[1] ? 1 : divide_evenly(op, x.shape[1], groups, "the number of channels");
  for (const size_t input : {1, 2}) {
    op.require(op.input(input).rank() == 1, "input {} must have rank 1", input);
    op.unify(op.input(input).shape[0], scales_groups ? groups : x.shape[1], "the channel counts");
  }
  NodeBuilder node(op);
  const Dim image = node.keep(x.shape[0]);
  const Dim group = node.keep(groups);
  const Dim channel = group * group_size + node.reduce(group_size);
  const Index i = join({image, channel}, node.reduce(slice(x.shape, 2)));
  const auto [mean, variance] = moments(node, x(i));
  const Index scaled{scales_groups ? group : channel};
  const Expr gain = op.input(1)(scaled) / sqrt(variance + op.real("epsilon", 1e-5F));
  return node.store(x.type, x.shape, i, (x(i) - mean) * gain + op.input(2)(scaled));
}

Outputs lower_instance_normalization(Call& op) {
  op.require(op.input(0).rank() >= 2, "the input must have rank 2 or more");
  return normalize_groups(op, op.input(0).shape[1], false);
}

Outputs lower_group_normalization(Call& op) {
  const int64_t groups = count_attribute(op, "num_groups");
  op.require(op.input(0).rank() >= 2, "the input must have rank 2 or more");
  return normalize_groups(op, groups, op.version() < 21);
}

// com.microsoft's GroupNorm, and SkipGroupNorm, which first adds a residual (input 3) and a bias (input 4).
Outputs lower_microsoft_group_norm(Call& op) {
  using Name = Composition::Name;
  const int rank = op.input(0).rank();
  op.require(rank >= 3, "the input must have rank 3 or more");
  const int64_t activation = op.integer("activation", 0);
  op.require(activation == 0 || activation == 1, "activation is {}, not 0 or 1", activation);
  const bool is_last = op.flag("channels_last", true);
  Composition c(op);
  const auto as_standard = [&](const Name& x) { return is_last ? c.channels_first(x, rank) : x; };
  const auto as_given = [&](const Name& x) { return is_last ? c.channels_last(x, rank) : x; };

  Name sum = as_standard(c.input(0));
  for (const size_t input : {3, 4}) {
    if (!op.has_input(input)) continue;
    const int given = op.input(input).rank();
    op.require(input == 3 ? given == 2 || given == rank : given == 1, "input {} has the wrong rank", input);
    const std::vector<int64_t> spatial = ir::slice(unpermuted(given + rank - 2), given);
    const Name term =
        given == rank ? as_standard(c.input(input)) : c.add("Unsqueeze", {c.input(input), c.integers(spatial)});
    sum = c.add("Add", {sum, term});
  }
  Name y = c.add("GroupNormalization", {sum, c.input(1), c.input(2)},
                 {{"num_groups", count_attribute(op, "groups")}, {"epsilon", op.real("epsilon", 1e-5F)}});
  if (activation == 1) y = c.add("Mul", {y, c.add("Sigmoid", {y})});
  return c.finish({as_given(y), as_given(sum)});
}

}  // namespace

Operators group_norm_operators() {
  return {
      {"GroupNormalization", 18, kFloats, Signature(3, 1, "epsilon num_groups stash_type"), lower_group_normalization},
      {"InstanceNormalization", 6, kFloats, Signature(3, 1, "epsilon"), lower_instance_normalization},
      microsoft({"GroupNorm", 1, kFloats, Signature(3, 1, "activation channels_last epsilon groups"),
                 lower_microsoft_group_norm}),
      microsoft({"SkipGroupNorm", 1, kFloats, Signature(5, 2, "activation channels_last epsilon groups"),
                 lower_microsoft_group_norm}),
  };
}

}  // namespace pumice::ops
