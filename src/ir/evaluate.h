// Works out uniform values on the host, for one run's symbols.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/expr.h"

namespace pumice::ir {

class Evaluator {
 public:
  // `symbols` is indexed by a symbol's id, and must outlive this.
  explicit Evaluator(std::span<const int64_t> symbols, int64_t step = 0) : symbols_(symbols), step_(step) {}
  Evaluator at_step(int64_t step) const { return Evaluator(symbols_, step); }

  int64_t operator()(const Dim& dim);
  std::vector<int64_t> operator()(const Shape& shape);
  Scalar operator()(const Expr& expr);

 private:
  int64_t value_of(const Atom& atom);
  Scalar compute(const Expr& expr);

  std::span<const int64_t> symbols_;
  int64_t step_;
  std::unordered_map<uint64_t, int64_t> atoms_;
  std::unordered_map<uint64_t, Scalar> exprs_;
};

// The error of a failed kCheck, on the host or on the device.
[[noreturn]] void reject_index(std::string_view site, int64_t index, int64_t extent);

}  // namespace pumice::ir
