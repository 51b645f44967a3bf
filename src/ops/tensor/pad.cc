// Pad, in all its modes.
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

std::vector<Dim> pads_of(Call& op) {
  if (op.version() >= 11) return op.host_sizes(1);
  const auto pads = op.get<std::vector<int64_t>>("pads");
  return {pads.begin(), pads.end()};
}

// The position that the modes edge, wrap and reflect read for `at`, which may lie outside an axis of `size`.
Dim extended(const std::string& mode, const Dim& at, const Dim& size) {
  if (mode == "edge") return min(max(at, 0), size - 1);
  if (mode == "wrap") return mod(at, size);
  const Dim period = 2 * (size - 1);
  const Dim phase = mod(at, max(period, 1));
  return min(phase, period - phase);
}

Outputs lower_pad(Call& op) {
  const Value& x = op.input(0);
  const std::string mode = op.text("mode", "constant");
  op.require(mode == "constant" || mode == "edge" || mode == "reflect" || mode == "wrap", "mode '{}' is unknown", mode);
  const std::vector<Dim> pads = pads_of(op);
  const std::vector<int> axes = op.has_input(3) ? op.axes(op.host_constants(3), x.rank()) : ir::iota(x.rank());
  op.require(pads.size() == 2 * axes.size(), "there are {} pads for {} axes", pads.size(), axes.size());
  for (const Dim& pad : pads) {
    op.require(op.at_most(-INT32_MAX, pad) && op.at_most(pad, INT32_MAX), "pad {} is out of range", op.value_of(pad));
  }

  Shape shape = x.shape;
  for (size_t n = 0; n < axes.size(); ++n) {
    Dim& size = shape[axes[n]];
    size = size + pads[n] + pads[axes.size() + n];
    op.require(op.at_most(0, size), "axis {} would have size {}", axes[n], op.value_of(size));
  }
  return op.map(x.type, shape, [&](Index i) {
    Expr inside = ir::truth(true);
    for (size_t n = 0; n < axes.size(); ++n) {
      const Dim& before = pads[n];
      const Dim& after = pads[axes.size() + n];
      Dim& at = i[axes[n]];
      if (before == 0 && after == 0) continue;
      if (mode == "constant") {
        at = at - before;
        inside = inside & within(at, x.shape[axes[n]]);
        continue;
      }
      // A negative pad crops the input before the other end is extended, as on ONNX Runtime's CPU provider.
      const Dim kept = x.shape[axes[n]] + min(before, 0) + min(after, 0);
      op.require(op.at_most(1, kept) || op.equals(shape[axes[n]], 0), "mode '{}' cannot extend an empty axis", mode);
      at = extended(mode, at - max(before, 0), max(kept, 1)) - min(before, 0);
    }
    return branch(inside, x(i), op.has_input(2) ? op.scalar(2) : op.real("value", 0));
  });
}

}  // namespace

Operators pad_operators() {
  return {
      {"Pad", 2, kAnyType, Signature(4, 1, "mode pads value"), lower_pad},
  };
}

}  // namespace pumice::ops
