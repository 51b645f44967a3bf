// The seven things that a node can do inside its loops. Each says what its results are: the values that the node's
// `value` may use, as Expr::result(number).
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/expr.h"

namespace pumice::ir {

// One value for each point of the kept loops. It has no results.
struct Map {
  // Where set, only some points store, and `position` may come from data: a scatter.
  std::optional<Expr> condition;
  // Several points may store at one position. The largest uint32 stays, of theirs and the one that was there.
  bool keeps_largest = false;
};

struct Reduction {
  Op combine{};  // kAdd, kMul, kMin or kMax.
  Expr term;     // May use the results of earlier reductions.
  // The term is a product within one operator, so it is added by fused multiply-adds, without being rounded.
  bool is_dot_product = false;
};

// Reductions over the reduced loops, one after another. Result n is that of reduction n.
struct Reduce {
  std::vector<Reduction> reductions;
  // Whether the node stores at every reduced point too, as Softmax does.
  bool spreads = false;
  std::optional<Expr> condition;  // As a Map's. Only the last pass that fuses sets it.
};

// The tensors of a packed weight that stays quantised, as (code - zero point) * scale.
struct PackedCodes {
  int bits = 0;       // 4 or 8. Codes and zero points are unsigned.
  int64_t block = 0;  // How many codes along K share a scale and a zero point: a multiple of 8.
  TensorId codes = -1;
  TensorId scales = -1;
  TensorId zero_points = -1;
  int zero_point = 0;  // Of all, if there is no such tensor.
};

// A tensor contraction: the sum of lhs * rhs over the reduced loops. It becomes a GEMM, whose M is the kept loops that
// rhs does not use, whose N is those that only rhs uses, and whose batch is those that both use.
struct Contract {
  enum Result : uint8_t { kSum, kRowSum, kRowSumOfSquares, kResults };

  // Makes it a grouped GEMM, as in a mixture of experts: data decides how many rows each entry of the batch has. Its
  // loops are a batch, M, N and K from the start, and M is a bound on those rows.
  struct Groups {
    Dim count;         // No more entries than this have any row.
    Expr entry;        // An int32 of the batch's variable, as that runs up to `count`. It lists those entries.
    Expr rows;         // An int32 of each entry. A kernel may skip the other rows, so `condition` must exclude them.
    Dim typical_rows;  // For choosing a tile.
  };

  // The layer before it in a perceptron, which is so small that each workgroup computes all of it. Its units are this
  // product's K, and the rows are the same.
  struct HiddenLayer {
    Dim input;  // The variable of the loop that it sums over.
    Expr lhs;
    Expr rhs;
    Expr value;  // Of a unit, from the result kSum of those two.
  };

  // Both are fp32, both int32 or both int8. From Phase::kFlattened on, four int8s along K are one uint32.
  Expr lhs;
  Expr rhs;
  bool half_operands = false;  // They may be rounded to fp16.
  bool rhs_fits_half = false;  // It is a weight that is known to, so kernels need not check it.
  // rhs loads a copy of a weight in the order that its kernel wants, with zeros past the ends of N and K.
  bool packed_rhs = false;
  std::optional<PackedCodes> packed_codes;  // What it loads, if that is not the weight's values.
  bool sums_rows = false;                   // It also has the sums of lhs, and of its squares, along K.
  Expr condition = truth(true);             // Only these points store.
  std::optional<Groups> groups;
  // A GEMV may have one of these two in its prologue.
  std::vector<Expr> statistics;  // Sums along K, one after another, for a norm in lhs.
  std::optional<HiddenLayer> hidden_layer;

  // For lhs and the later statistics to use.
  static Expr statistic(int number) { return Expr::result(kResults + number, DataType::kFloat32); }
  static Expr hidden_unit() { return statistic(0); }  // For lhs to use.
  bool has_prologue() const { return !statistics.empty() || hidden_layer; }
  DataType sum_type() const { return is_float(lhs.type()) ? DataType::kFloat32 : DataType::kInt32; }
  bool has_int8_words() const { return lhs.type() == DataType::kUint32; }
  Expr result(Result which = kSum) const { return Expr::result(which, sum_type()); }
};

// Softmax(score) times values, without storing a score. ir/loops.h names its loops.
struct Attention {
  // The product of a query and a key, which only `score` may use, and the output, which only `value` may.
  enum Result : uint8_t { kProduct, kOutput };

  // Two int32s for each query. Its weights are 0 outside them, so a kernel may skip those keys.
  struct KeyRange {
    Expr begin;
    Expr end;
  };

  Expr query;
  Expr key;
  Expr score;
  Expr values;
  bool nan_rows_are_zero = false;  // The model replaces the NaNs of a fully masked row.
  bool half_operands = false;      // They and the softmax's weights are rounded to fp16, for the matrix units.
  std::optional<KeyRange> visible_keys;

  static Expr result(Result which) { return Expr::result(which, DataType::kFloat32); }
};

// An inclusive prefix scan. Its result combines `element` over the reduced points up to this one, and the node stores
// at each.
struct Scan {
  Op combine{};  // As in Reduction.
  Expr element;
};

// A stable argsort. Its result, an int32, is the number of the reduced point that comes to this one when they are
// ordered by `key`, and the node stores at each.
struct Sort {
  static constexpr int64_t kLongestRow = 1024;  // Fits the least shared memory that a device may have.
  Expr key;                                     // A uint32 or a uint64.
};

// A separable linear transform of small square tiles, as in Winograd's convolution. For each tile of `element`, its
// results are matrix * element * transpose(matrix). ir/loops.h names its loops.
struct Transform {
  using Matrix = std::vector<std::vector<float>>;  // As a list of rows.

  // Another way to each result, as a plain sum of terms. A result is computed that way if the magnitudes that the
  // transform added up for it are not finite, or are over 2^max_lost_bits times both the result and those terms' norm.
  struct DirectSum {
    Dim step;                 // The variable of a loop of its own.
    std::vector<Expr> terms;  // Of one step.
    int max_lost_bits = 0;
  };

  Matrix matrix;
  Expr element;
  Expr condition = truth(true);  // Only these points store. The node's value is safe to evaluate at the others too.
  std::optional<DirectSum> direct_sum;

  static Expr result() { return Expr::result(0, DataType::kFloat32); }
};

using Primitive = std::variant<Map, Reduce, Contract, Attention, Scan, Sort, Transform>;

// "map", "reduce" and so on.
std::string_view name_of(const Primitive& primitive);

// The value that combining changes nothing with.
Scalar identity_of(Op combine, DataType type);

}  // namespace pumice::ir
