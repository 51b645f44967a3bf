// The symbols of a program, their values in the run that it is being compiled for, and its guards.
//
// A symbol stands for the size of an input's axis, or for an element of a small input. Whenever a lowering or a pass
// asks a question about symbols, this run's values answer it, and the answer is recorded as a guard. The program then
// serves every run that passes all of its guards.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "ir/expr.h"

namespace pumice::ir {

// The symbols that guards have shown to equal something simpler: an earlier symbol, or a constant.
using Merges = std::map<int, Dim>;

class Symbols {
 public:
  Symbols() = default;
  // `known` are the merges that an earlier lowering for this same run has found.
  explicit Symbols(Merges known) : merges_(std::move(known)) {}

  // Symbols are numbered in the order of these calls, and all axes come before all elements.
  // A free axis is a symbol from 1 to 2^31 - 1. A `fixed` one, or one outside that range, is a guarded constant.
  Dim add_axis(int64_t size, bool fixed);
  Expr add_element(const Scalar& value);

  // The value in this run, with no guard.
  int64_t value_of(const Dim& dim) const;
  Scalar value_of(const Expr& expr) const;

  // Each answers for this run, and records the answer as a guard. `same` also notes a merge, where there is one.
  bool holds(const Expr& condition);
  bool same(const Dim& a, const Dim& b);
  // Guards that `dim` has exactly this run's value, so each new value needs a new program. `site` names who asks.
  int64_t pin(const Dim& dim, const std::string& site);

  // A guard may be meaningless unless the ones before it hold, so test them in order.
  const std::vector<Expr>& guards() const { return guards_; }
  // A sentence on each pin, for people.
  const std::vector<std::string>& pins() const { return pins_; }
  const Merges& merges() const { return merges_; }

 private:
  void merge(const Dim& a, const Dim& b);

  std::vector<int64_t> values_;
  std::vector<Dim> axes_;  // For each axis: its own symbol, or the symbol or the constant that replaces it.
  std::vector<Expr> guards_;
  std::unordered_set<Digest> guarded_;  // The hashes of `guards_`.
  std::vector<std::string> pins_;
  Merges merges_;
};

}  // namespace pumice::ir
