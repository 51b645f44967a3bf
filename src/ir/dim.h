// Symbolic integers, for sizes and for indices.
//
// A Dim is a polynomial over atoms in a canonical form, so that equal expressions usually compare equal. Sizes and
// indices share the algebra: that is how a Reshape of a Transpose of a Reshape collapses to a few multiplications,
// whether or not the sizes are known.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/hash.h"

namespace pumice::ir {

class Expr;
struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

// Inclusive bounds. Doubles, so that products of large bounds do not overflow.
struct Range {
  double low = 0;
  double high = 0;
};
constexpr Range kAnyInteger{-0x1p63, 0x1p63};

// What a value depends on. With neither variables nor device data it is uniform: the host can work it out.
struct Dependence {
  uint64_t variables = 0;  // One bit for each variable of a node.
  bool symbols = false;
  bool device = false;
  bool iteration = false;  // Dim::iteration(), which is among the symbols too.

  bool is_uniform() const { return variables == 0 && !device; }
  Dependence& operator|=(const Dependence& other);
};
constexpr int kMaxVariables = 64;
constexpr int kIterationSymbol = -1;
constexpr int kMaxIterations = 1 << 20;

struct Term {
  int64_t coefficient = 0;
  std::vector<AtomPtr> atoms;  // Multiplied. Sorted, and never empty.
};

class Dim {
 public:
  Dim(int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor): a size reads like a number.

  // A number that is fixed during a run: the size of an input's axis, or an element of a small input.
  static Dim symbol(int id, Range range);
  // The number of the iteration that a repeated node is in. It is uniform, but may not decide an extent.
  static Dim iteration() { return symbol(kIterationSymbol, {0, kMaxIterations}); }
  // A node's loop counter, in [0, extent). The constant 0 if that is its only value.
  static Dim variable(int id, const Dim& extent);
  // The value of an integer expression.
  static Dim of(const Expr& value);
  static Dim of(const AtomPtr& atom);
  static Dim sum(std::vector<Term> terms, int64_t offset);

  // The terms go from the highest degree down.
  std::span<const Term> terms() const;
  int64_t offset() const { return offset_; }

  std::optional<int64_t> constant() const { return sum_ ? std::nullopt : std::optional(offset_); }
  // The atom, if this is one and nothing else.
  const Atom* as_atom() const;
  bool is_variable() const;
  Range range() const;
  Dependence dependence() const;
  bool is_uniform() const { return dependence().is_uniform(); }
  bool depends_on(const Dim& variable) const { return (dependence().variables & variable.dependence().variables) != 0; }
  Digest hash() const;
  Digest hash_of_terms() const { return hash_of_terms_; }
  // The number of atoms, nested ones included.
  int weight() const;

  // Equal in form. Dims that differ in form may still have one value.
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  struct Sum;
  std::shared_ptr<const Sum> sum_;
  Digest hash_of_terms_;  // Here, so that a value that is known already costs no cache miss.
  int64_t offset_;
};

struct Atom {
  enum class Kind : uint8_t { kSymbol, kVariable, kFloorDiv, kMod, kMin, kMax, kComputed };

  Kind kind{};
  int id = 0;                            // Of a symbol or a variable.
  Dim left;                              // An operand, or a variable's extent.
  Dim right;                             // The other operand.
  std::shared_ptr<const Expr> computed;  // For kComputed.
  Range range;
  Dependence dependence;
  Digest hash;
  int weight = 1;
};

// An atom with two operands, as it stands. The functions below simplify first.
Dim binary_atom(Atom::Kind kind, const Dim& left, const Dim& right, Range range);

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

// A divisor is uniform and not negative. It is 0 only where a tensor is empty, and then the result means nothing.
Dim floor_div(const Dim& a, const Dim& divisor);
Dim ceil_div(const Dim& a, const Dim& divisor);
Dim mod(const Dim& a, const Dim& divisor);
// The quotient, if the division is exact in form.
std::optional<Dim> exact_div(const Dim& a, const Dim& divisor);
// Undoes splits: (i / n) * n + i % n becomes i.
Dim recombine(const Dim& a);

// True only if it holds for every value of the symbols and variables.
bool proves_at_most(const Dim& a, const Dim& b);
inline bool proves_less(const Dim& a, const Dim& b) { return proves_at_most(a + 1, b); }

// A Dim as `uniform + sum(scale * varying)`: the host works out the uniform parts, and a shader the rest.
struct Affine {
  struct Part {
    Dim scale;
    Dim varying;  // A product of atoms that are not uniform.
  };
  Dim uniform;
  std::vector<Part> parts;
};
Affine split_uniform(const Dim& a);

}  // namespace pumice::ir
