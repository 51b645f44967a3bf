// Works out uniform values on the host, for one run's symbols.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "ir/expr.h"
#include "ir/memo.h"

namespace pumice::ir {

class Evaluator {
 public:
  // `symbols` is indexed by a symbol's id, and must outlive this.
  explicit Evaluator(std::span<const int64_t> symbols) : symbols_(symbols) {}
  // Sets Dim::iteration(), and forgets what depended on it.
  void go_to_iteration(int64_t iteration);

  int64_t operator()(const Dim& dim) { return wrapping_add(dim.constant() ? 0 : sum_of_terms(dim), dim.offset()); }
  std::vector<int64_t> operator()(const Shape& shape);
  Scalar operator()(const Expr& expr);

 private:
  template <typename Value>
  struct Known {
    Memo<Value> always;
    Memo<Value> in_iteration;

    // `compute` may use this in turn.
    Value get(Digest hash, const auto& formula, const auto& compute);
  };

  int64_t sum_of_terms(const Dim& dim);
  int64_t value_of(const Atom& atom);
  Scalar compute(const Expr& expr);

  std::span<const int64_t> symbols_;
  int64_t iteration_ = 0;
  Known<int64_t> sums_;
  Known<Scalar> exprs_;
};

// The error of a failed kCheck, on the host or on the device.
[[noreturn]] void reject_index(std::string_view site, int64_t index, int64_t extent);

}  // namespace pumice::ir
