#include "kernels/gemm/gemv/statistics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/gemm/gemv/hidden_layer.h"

namespace pumice::kernels::gemm {

using namespace ir;

namespace {

constexpr int kRun = 8;
constexpr int kRowParts = 16;  // That a row's sum is brought down to, before one thread adds those.
constexpr int kMostSummers = 256;

bool is_made_of_statistics(const Expr& part) { return part.dependence().variables == 0 && loads_in({part}).empty(); }

}  // namespace

Statistics::Statistics(const Node& gemv)
    : contract_(*gemv.as<Contract>()),
      loops_(GemmLoops::of(gemv)),
      factors_(contract_.statistics.empty() ? std::vector<Expr>()
                                            : certain_parts({contract_.lhs}, is_made_of_statistics)) {}

int Statistics::least_threads(int rows) const { return contract_.statistics.empty() ? 1 : kRowParts * rows; }

int Statistics::shared_bytes(int rows) const {
  const size_t floats =
      contract_.statistics.empty() ? 3 : contract_.statistics.size() + factors_.size() + 1 + kMostSummers;
  return rows * static_cast<int>(floats * sizeof(float));
}

Point Statistics::point_of_run(CodeWriter& code, int rows, int64_t runs) const {
  const Axis batch{"batch", loops_.batch};
  const Axis m{"row", loops_.m, rows};
  const Axis k{.name = "run", .variable = loops_.k, .is_summed = true};
  return {code,
          std::array{batch, m, k},
          {batch.block_start(code), code.argument(m.name, rows), code.vector_argument(k.name, runs)}};
}

void Statistics::assume_statistics(CodeWriter& code) const {
  for (int i = 0; i < std::ssize(contract_.statistics); ++i)
    code.assume(Contract::statistic(i), fmt::format("statistics[{}][int(row)]", i), 1);
}

Holes Statistics::write(ShaderWriter& shader, int rows, int threads) const {
  const auto count = static_cast<int>(contract_.statistics.size());
  const int64_t runs = pumice::ceil_div(extent_of(loops_.k).offset(), kRun);
  shader.define({{"STATISTICS", count},
                 {"FACTORS", std::ssize(factors_)},
                 {"ROW_RUNS", runs},
                 {"SUMMERS", std::min(threads, kMostSummers)}});
  if (count == 0) return {{"terms", ""}, {"set_factors", ""}};

  CodeWriter terms(shader, kRun);
  assume_statistics(terms);
  Point point = point_of_run(terms, rows, runs);
  const Dim statistic = terms.argument("statistic", count);
  Expr term = 0;
  for (int i = count - 1; i >= 0; --i) term = branch(below(statistic, i + 1), point(contract_.statistics[i]), term);
  terms.assign("terms", term);

  CodeWriter factors(shader, 1);
  assume_statistics(factors);
  for (size_t i = 0; i < factors_.size(); ++i) factors.assign(fmt::format("factors[{}][row]", i), factors_[i]);
  return {{"terms", terms.finish()}, {"set_factors", factors.finish()}};
}

std::string Statistics::write_lhs(ShaderWriter& shader, As as, int rows, int run, int64_t runs) const {
  CodeWriter code(shader, run);
  assume_statistics(code);
  if (contract_.hidden_layer) HiddenLayer::assume(code);
  for (size_t i = 0; i < factors_.size(); ++i) code.assume(factors_[i], fmt::format("factors[{}][int(row)]", i), 1);
  const Expr values = point_of_run(code, rows, runs)(contract_.lhs);
  if (as == As::kHalves) {
    code.assign_packed("values", values, shader.check_operand(contract_.lhs));
  } else {
    code.assign("values", values);
  }
  return code.finish();
}

}  // namespace pumice::kernels::gemm
