#include "kernels/gemm/gemv/hidden_layer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/numbers.h"

namespace pumice::kernels::gemm {

using namespace ir;

namespace {

constexpr int kRun = 8;
constexpr int kRunsInFlight = 4;  // In one thread.

}  // namespace

HiddenLayer::HiddenLayer(const Target& gemv)
    : target_(gemv), layer_(gemv.node.as<Contract>()->hidden_layer), loops_(GemmLoops::of(gemv.node)) {
  if (!layer_) return;
  rows_ = extent_of(loops_.m).offset();
  units_ = extent_of(loops_.k).offset();
  runs_ = pumice::ceil_div(extent_of(layer_->input).offset(), kRun);
}

int HiddenLayer::most_threads() const {
  const int most = std::min(target_.architecture().gemm.max_gemv_threads, target_.profile.max_threads);
  return std::max(static_cast<int>(std::bit_floor(static_cast<unsigned>(most))), kMostValues);
}

int HiddenLayer::least_threads() const {
  const auto wanted = static_cast<uint64_t>(rows_ * units_ * pumice::ceil_div(runs_, kRunsInFlight));
  return static_cast<int>(std::min<uint64_t>(std::bit_ceil(wanted), most_threads()));
}

int HiddenLayer::shared_bytes() const {
  const int64_t floats = layer_ ? most_threads() + rows_ * units_ : 0;
  return static_cast<int>(floats) * byte_size(DataType::kFloat32);
}

Holes HiddenLayer::write(ShaderWriter& shader, int threads) const {
  const int64_t parts = layer_ ? std::min(std::min(threads, most_threads()) / (rows_ * units_), runs_) : 0;
  shader.define(
      {{"HIDDEN_UNITS", units_}, {"HIDDEN_PARTS", parts}, {"INPUT_RUNS", runs_}, {"RUNS_IN_FLIGHT", kRunsInFlight}});
  if (!layer_) return {{"fetch_hidden_operands", ""}, {"activate", ""}};

  const auto row_and_unit = [&](CodeWriter& code) {
    return Index{code.argument("row", rows_), code.argument("unit", units_)};
  };
  CodeWriter operands(shader, kRun);
  const std::array<Axis, 3> axes{
      {{"row", loops_.m}, {"unit", loops_.k}, {.name = "run", .variable = layer_->input, .is_summed = true}}};
  const Index outer = row_and_unit(operands);
  Point point(operands, axes, join(outer, {operands.vector_argument("run", runs_)}));
  operands.assign("lhs", point(layer_->lhs));
  operands.assign("rhs", point(layer_->rhs));

  CodeWriter activation(shader, 1);
  activation.assume(Expr::result(Contract::kSum, DataType::kFloat32), "sum", 1);
  activation.assign("value", Rewriter({loops_.m, loops_.k}, row_and_unit(activation))(layer_->value));
  return {{"fetch_hidden_operands", operands.finish()}, {"activate", activation.finish()}};
}

void HiddenLayer::assume(CodeWriter& code) {
  code.assume(Contract::hidden_unit(), fmt::format("hidden_run(int(row), int(run) * {})", code.components()),
              code.components());
}

}  // namespace pumice::kernels::gemm
