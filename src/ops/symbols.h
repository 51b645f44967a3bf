// The symbols of the run being compiled, and the guards under which its program is right for other runs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "ir/expr.h"

namespace pumice::ops {

// Symbols that must equal something simpler: an earlier symbol, or a constant.
using Merges = std::map<int, ir::Dim>;

class Symbols {
 public:
  // `known` are the merges that an earlier lowering of this same run found.
  explicit Symbols(Merges known) : merges_(std::move(known)) {}

  // These number the symbols in the order of the calls.
  // An axis is a symbol from 1 to 2^31 - 1. Other sizes, and a `fixed` one, become guarded constants.
  ir::Dim add_axis(int64_t size, bool fixed);
  ir::Expr add_element(const ir::Scalar& value);

  int64_t value_of(const ir::Dim& dim) const;
  ir::Scalar value_of(const ir::Expr& expr) const;

  // Each answers for this run, and guards the answer.
  bool holds(const ir::Expr& condition);
  bool same(const ir::Dim& a, const ir::Dim& b);
  // The last resort: every new value means a new program.
  int64_t pin(const ir::Dim& dim, const std::string& site);

  const std::vector<ir::Expr>& guards() const { return guards_; }
  const std::vector<std::string>& pins() const { return pins_; }
  const Merges& merges() const { return merges_; }

 private:
  void merge(const ir::Dim& a, const ir::Dim& b);

  std::vector<int64_t> values_;
  std::vector<ir::Dim> axes_;  // What each axis symbol stands as.
  std::vector<ir::Expr> guards_;
  std::unordered_set<Digest> guarded_;
  std::vector<std::string> pins_;
  Merges merges_;
};

}  // namespace pumice::ops
