// TfIdfVectorizer over integer tokens. Each n-gram of the input is looked up in the sorted pool, and a scatter counts
// those that are found.
#include <algorithm>
#include <span>
#include <utility>

#include "ops/algorithms/search.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"
#include "ops/tensor/scatter.h"

namespace pumice::ops {
namespace {

using Integers = std::vector<int64_t>;

// A sorted table of the pool's n-grams of one length. A row is the n-gram's tokens, and then its column in the output.
Value pool_of(Call& op, size_t length) {
  const auto pool = op.get<Integers>("pool_int64s");
  const auto columns = op.get<Integers>("ngram_indexes");
  const Integers starts = ir::join(op.get<Integers>("ngram_counts"), {std::ssize(pool)});
  op.require(starts[0] >= 0 && std::ranges::is_sorted(starts), "ngram_counts must rise within the pool");
  size_t number = 0;
  for (size_t shorter = 1; shorter < length; ++shorter) number += (starts[shorter] - starts[shorter - 1]) / shorter;

  std::vector<Integers> grams;
  for (size_t at = starts[length - 1]; std::cmp_less_equal(at + length, starts[length]); at += length, ++number) {
    op.require(number < columns.size() && columns[number] >= 0, "ngram_indexes lacks a column for n-gram {}", number);
    grams.push_back(ir::join(ir::slice(pool, at, at + length), {columns[number]}));
  }
  std::ranges::sort(grams);
  Integers table;
  for (const Integers& gram : grams) table.insert(table.end(), gram.begin(), gram.end());
  return op.constant(std::make_shared<const ir::Constant>(DataType::kInt64,
                                                          Integers{std::ssize(grams), static_cast<int64_t>(length) + 1},
                                                          std::as_bytes(std::span(table))));
}

// The output column of `gram`, found by binary search. -1 if it is not in the pool.
Expr look_up(Call& op, const Value& pool, const std::vector<Expr>& gram) {
  const Dim& size = pool.shape[0];
  const Dim found = Dim::of(partition_point(op, size - 1, size, [&](const Dim& entry) {
    Expr is_before = ir::truth(false);
    for (auto n = std::ssize(gram) - 1; n >= 0; --n)
      is_before = where(equal(pool({entry, n}), gram[n]), is_before, less(pool({entry, n}), gram[n]));
    return is_before;
  }));
  Expr matches = ir::truth(true);
  for (int64_t n = 0; n < std::ssize(gram); ++n) matches = matches & equal(pool({found, n}), gram[n]);
  return where(matches, pool({found, std::ssize(gram)}), -1);
}

Outputs lower_tf_idf(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() == 1 || x.rank() == 2, "the input must have rank 1 or 2");
  const auto mode = op.get<std::string>("mode");
  op.require(mode == "TF" || mode == "IDF" || mode == "TFIDF", "mode '{}' is unknown", mode);
  const auto columns = op.get<Integers>("ngram_indexes");
  const int64_t skips = op.get<int64_t>("max_skip_count");
  op.require(!columns.empty() && std::ranges::max(columns) < INT32_MAX, "ngram_indexes is empty or out of range");
  op.require(skips >= 0 && skips < INT32_MAX, "max_skip_count is {}", skips);
  const Shape batch = slice(x.shape, 0, x.rank() - 1);
  const Shape shape = join(batch, {std::ranges::max(columns) + 1});
  const int64_t longest =
      std::min(count_attribute(op, "max_gram_length"), std::ssize(op.get<Integers>("ngram_counts")));

  Value counts = op.map(DataType::kFloat32, shape, [](const Index&) { return Expr(0); });
  for (int64_t length = count_attribute(op, "min_gram_length"); length <= longest; ++length) {
    const Value pool = pool_of(op, length);
    if (pool.shape[0] == 0) continue;
    const Value found = op.map(DataType::kInt64, join(x.shape, {length == 1 ? 1 : skips + 1}), [&](const Index& i) {
      const Dim& first = i[batch.size()];
      std::vector<Expr> gram;
      for (int64_t n = 0; n < length; ++n)
        gram.push_back(cast(x(join(slice(i, 0, batch.size()), {first + n * (i.back() + 1)})), DataType::kInt64));
      return branch(below(first + (length - 1) * (i.back() + 1), x.shape.back()), look_up(op, pool, gram), -1);
    });
    const auto column = [&](const Dim& n) { return found(unflatten(n, found.shape)); };
    const auto slot = [&](const Dim& n) {
      return flatten(join(slice(unflatten(n, found.shape), 0, batch.size()), {max(Dim::of(column(n)), 0)}), shape);
    };
    const auto one_if_found = [&](const Dim& n, const Index&) {
      return cast(less_equal(0, column(n)), DataType::kFloat32);
    };
    counts = scattered(op, counts, {element_count(found.shape), x.rank(), slot, one_if_found, Op::kAdd});
  }

  // The attribute `weights` is in the order of the pool's n-grams, and is needed in the order of the output's columns.
  std::vector<float> weights(shape.back().offset(), 1);
  if (const auto given = op.find<std::vector<float>>("weights"); given && !given->empty() && mode != "TF") {
    op.require(given->size() == columns.size() && std::ranges::min(columns) >= 0, "weights does not fit ngram_indexes");
    for (size_t n = 0; n < columns.size(); ++n) weights[columns[n]] = (*given)[n];
  }
  const Value weight = op.constant(std::make_shared<const ir::Constant>(
      DataType::kFloat32, Integers{std::ssize(weights)}, std::as_bytes(std::span(weights))));
  return op.map(DataType::kFloat32, shape, [&](const Index& i) {
    return (mode == "IDF" ? minimum(counts(i), 1) : counts(i)) * weight({i.back()});
  });
}

}  // namespace

Operators tf_idf_operators() {
  return {
      {"TfIdfVectorizer",
       9,
       {DataType::kInt32, DataType::kInt64},
       Signature(1, 1,
                 "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
                 "pool_strings weights"),
       lower_tf_idf},
  };
}

}  // namespace pumice::ops
