// The kernel for Reduce: softmax, norms, pooling, depthwise convolution, GEMV.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <utility>

#include "base/numbers.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "ir/strides.h"
#include "kernels/codegen/code_writer.h"
#include "kernels/codegen/glsl_types.h"
#include "kernels/families.h"

namespace pumice::kernels {

using namespace ir;

namespace {

// Threads that walk across rows take at least so many together.
constexpr int kNeighbouringVectors = 4;

// What the first reduction computes and later ones need again: for a norm, the row itself.
std::vector<Expr> worth_caching(const Node& node) {
  const Reduce& reduce = *node.as<Reduce>();
  std::unordered_set<Digest> first;
  for (const Expr& part : parts_of({reduce.reductions[0].term})) first.insert(part.hash());
  std::vector<Expr> later;
  for (const Reduction& reduction : slice(reduce.reductions, 1)) later.push_back(reduction.term);
  if (reduce.spreads) later.push_back(node.value);
  return certain_parts(later, [&](const Expr& part) { return first.contains(part.hash()); });
}

// A norm's gain and bias. Fetched beside the row, they are there when its statistics are.
std::vector<Expr> worth_prefetching(const Graph& graph, const Node& node) {
  return certain_parts({node.value}, [&](const Expr& part) {
    return part.op() == Op::kLoad && graph.tensors[part.id()].is_known() &&
           std::ranges::none_of(part.dims(), [](const Dim& at) { return at.dependence().device; });
  });
}

class ReduceKernel : public Kernel {
 public:
  explicit ReduceKernel(const Target& target)
      : target_(target), table_(target.architecture().reduce), reduce_(*target.node.as<Reduce>()) {
    const Node& node = target.node;
    rows_ = element_count(extents_of(node.kept));
    length_ = element_count(extents_of(node.reduced));
    cached_values_ = std::ssize(worth_caching(node));
    const std::vector<Expr> loads = loads_in({reduce_.reductions[0].term});
    if (loads.empty()) return;

    const Expr main = std::ranges::max(loads, {}, loops_that_move);
    const Dim offset = target.graph.offset_of(main);
    along_row_ = typical_stride(offset, innermost(node.reduced)) < typical_stride(offset, innermost(node.kept));
    const Index& walked = along_row_ ? node.reduced : node.kept;
    Dim& extent = along_row_ ? length_ : rows_;
    const Tensor& source = target.graph.tensors[main.id()];
    for (const int components : {8, 4}) {
      const auto vectors = exact_div(extent, components);
      if (!vectors) continue;
      const auto [component, index] = StripMined(*vectors, components);
      const Dim at = Rewriter().bind_flat(walked, index)(offset);
      if ((components <= vector_width(source) && is_vector_access(at, component, components)) ||
          components_share_word(source, at, component)) {
        components_ = components;
        extent = *vectors;
        break;
      }
    }
  }

  Variant choose(Evaluator& sizes) const override { return choose_for(sizes(rows_), sizes(length_)); }

  std::vector<Variant> neighbours(Evaluator& sizes) const override {
    std::vector<Variant> all;
    for (const ScaledSizes& scaled : nearby(sizes)) all.emplace_back(choose_for(scaled(rows_), scaled(length_)));
    return all;
  }

  std::vector<Variant> variants(Evaluator& sizes) const override {
    const ReduceVariant best = choose_for(sizes(rows_), sizes(length_));
    std::vector<Variant> all{best};
    const auto add = [&](const Variant& other) {
      if (std::ranges::count(all, other) == 0) all.push_back(other);
    };
    for (const int size : target_.profile.subgroup_sizes()) add(variant_of(best.row_threads, size));
    for (int row_threads = 1; row_threads <= most_threads() && row_threads < 2 * sizes(length_); row_threads *= 2)
      add(variant_of(row_threads, target_.profile.subgroup_size));
    if (is_unrolled(best)) add(ReduceVariant{best.row_threads, best.subgroup_size, /*may_unroll=*/false});
    return all;
  }

  // A narrower subgroup may leave each lane more registers. Failing that, a loop keeps fewer loads in flight.
  std::optional<Variant> smaller(const Variant& variant, Evaluator& /*sizes*/) const override {
    ReduceVariant next = std::get<ReduceVariant>(variant);
    if (register_budget(target_.profile, next.subgroup_size) < register_budget(target_.profile, 0)) {
      next.subgroup_size /= 2;
    } else if (is_unrolled(next)) {
      next.may_unroll = false;
    } else {
      return std::nullopt;
    }
    return next;
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    const int row_threads = std::get<ReduceVariant>(variant).row_threads;
    return {variant, pumice::ceil_div(sizes(rows_), threads(row_threads) / row_threads)};
  }

  std::string label(const Variant& variant) const override {
    const auto [row_threads, subgroup_size, may_unroll] = std::get<ReduceVariant>(variant);
    return fmt::format("reduce {} x{} row_threads={}{}{}", along_row_ ? "along" : "across", components_, row_threads,
                       may_unroll ? "" : " rolled", subgroup_label(target_.profile, subgroup_size));
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    const auto [row_threads, subgroup_size, may_unroll] = std::get<ReduceVariant>(variant);
    const Node& node = target_.node;
    const Dim iterations = ceil_div(length_, row_threads);
    const bool unrolled = is_unrolled(std::get<ReduceVariant>(variant));
    std::vector<Expr> cached = worth_caching(node);
    if (reduce_.spreads && !reduce_.condition && iterations == 1 && !cached.empty()) {
      const std::vector<Expr> weights = worth_prefetching(target_.graph, node);
      if (components_ * (std::ssize(cached) + std::ssize(weights)) <= table_.max_cached_values)
        cached = join(cached, weights);
    }
    if (!unrolled || iterations.offset() * components_ * std::ssize(cached) > table_.max_cached_values) cached.clear();

    ShaderWriter shader(target_, width);
    shader.use_subgroups(subgroup_size);
    shader.define({{"THREADS", threads(row_threads)},
                   {"ROW_THREADS", row_threads},
                   {"COMPONENTS", components_},
                   {"ALONG_ROW", along_row_},
                   {"SPREADS", reduce_.spreads},
                   {"UNROLLED", unrolled ? iterations.offset() : 0},
                   {"ROWS", rows_},
                   {"LENGTH", length_}});
    if (!node.narrowings.empty()) {
      shader.define({{"MEAN_CHECK", shader.add_range_check(node.narrowings)},
                     {"ROW_LENGTH", element_count(extents_of(node.reduced))}});
    }

    Holes holes{{"cache", ""}, {"reductions", ""}, {"run_reductions", ""}};
    for (size_t i = 0; i < cached.size(); ++i) {
      holes["cache"] += fmt::format("{} cached{}[UNROLLED][COMPONENTS];\n", register_type(cached[i].type()), i);
    }
    for (size_t n = 0; n < reduce_.reductions.size(); ++n) {
      holes["reductions"] += write_reduction(shader, n, cached);
      holes["run_reductions"] += fmt::format("reduce{}(row, row_thread);\n", n);
    }
    // Without spreading, components along the row have been folded into one.
    CodeWriter code(shader, reduce_.spreads ? components_ : results());
    Rewriter loops = bind_loops(code);
    assume_earlier_work(code, loops, reduce_.reductions.size(), reduce_.spreads ? cached : std::vector<Expr>{});
    code.store(node.output, loops(node.position), loops(node.value), loops(reduce_.condition.value_or(truth(true))));
    holes["store"] = code.finish();
    return shader.finish("kernels/reduce/reduce.glsl", holes);
  }

 private:
  bool is_unrolled(const ReduceVariant& variant) const {
    const auto iterations = ceil_div(length_, variant.row_threads).constant();
    return variant.may_unroll && iterations && *iterations != 0 && *iterations <= table_.max_unrolled;
  }

  ReduceVariant choose_for(int64_t rows, int64_t length) const {
    const int64_t busy = int64_t{target_.profile.compute_units} * target_.architecture().unit.busy_threads;
    const int64_t for_occupancy = pumice::ceil_div(busy, std::max<int64_t>(rows, 1));
    // Along a row, neighbouring threads should read neighbouring memory however many rows there are.
    const int64_t share = table_.min_thread_vectors;
    const int64_t for_coalescing =
        along_row_ ? std::min<int64_t>(pumice::ceil_div(length, share), table_.many_threads) : 1;
    // Across rows, threads join their results at a higher cost, so a short row is not shared at all.
    int64_t useful = along_row_ ? length : length < share * share ? 1 : length / share;
    // A free length sets no limit, so that a growing one keeps its shader. Only an idle device has threads to spare.
    if (!length_.constant()) useful = INT32_MAX;
    const int64_t enough = std::max({for_occupancy, for_coalescing, threads_to_cache(length)});
    const int64_t wanted = std::max<int64_t>(std::min(enough, useful), 1);
    auto row_threads = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(wanted)));
    // Free sizes get one thread, one subgroup or one workgroup, since each choice is another shader.
    if (!rows_.constant() || !length_.constant()) {
      const int shared = row_threads <= table_.threads ? target_.architecture().subgroup_size : table_.many_threads;
      row_threads = !along_row_ && row_threads <= share ? 1 : shared;
    }
    return variant_of(static_cast<int>(std::min<int64_t>(row_threads, most_threads())), target_.profile.subgroup_size);
  }

  // Across rows, how many threads have the registers to keep a row between them, which saves reading it again. 0 if so
  // many would leave a workgroup too few neighbouring vectors.
  int64_t threads_to_cache(int64_t length) const {
    if (along_row_ || !length_.constant()) return 0;
    const int64_t count = pumice::ceil_div(length * components_ * cached_values_, table_.max_cached_values);
    return count * kNeighbouringVectors <= table_.many_threads ? count : 0;
  }

  ReduceVariant variant_of(int row_threads, int subgroup_size) const {
    const bool uses_subgroups = shuffles() && row_threads > 1 && threads(row_threads) >= subgroup_size;
    return {row_threads, uses_subgroups ? subgroup_size : 0};
  }

  int most_threads() const {
    int bytes_for_each = 0;
    for (const Reduction& reduction : reduce_.reductions)
      bytes_for_each += std::max(byte_size(reduction.term.type()), 4) * results();
    const int fitting = shuffles() ? table_.max_threads : target_.profile.shared_bytes / bytes_for_each;
    return static_cast<int>(
        std::bit_floor(static_cast<unsigned>(std::min({table_.max_threads, target_.profile.max_threads, fitting}))));
  }

  // Of a workgroup.
  int threads(int row_threads) const {
    return std::max(row_threads, std::min(along_row_ || row_threads == 1
                                              ? table_.threads
                                              : std::max(kNeighbouringVectors * row_threads, table_.min_threads),
                                          std::min(table_.many_threads, most_threads())));
  }
  // Of one reduction, in a thread: a vector along the row is folded into one.
  int results() const { return along_row_ ? 1 : components_; }

  bool shuffles() const {
    const auto is_narrow = [](const Reduction& reduction) { return byte_size(reduction.term.type()) <= 4; };
    return target_.profile.subgroup_size != 0 && std::ranges::all_of(reduce_.reductions, is_narrow);
  }

  Rewriter bind_loops(CodeWriter& code) const {
    Rewriter rewriter;
    rewriter.bind_flat(target_.node.kept,
                       along_row_ ? code.argument("row", rows_) : code.vector_argument("row", rows_));
    rewriter.bind_flat(target_.node.reduced,
                       along_row_ ? code.vector_argument("place", length_) : code.argument("place", length_));
    return rewriter;
  }

  void assume_earlier_work(CodeWriter& code, Rewriter& loops, size_t done, const std::vector<Expr>& cached) const {
    for (size_t n = 0; n < done; ++n) {
      code.assume(Expr::result(static_cast<int>(n), reduce_.reductions[n].term.type()), fmt::format("result{}", n),
                  results());
    }
    for (size_t i = 0; i < cached.size() && done > 0; ++i)
      code.assume(loops(cached[i]), fmt::format("cached{}[iteration]", i), components_);
  }

  std::string write_reduction(ShaderWriter& shader, size_t number, const std::vector<Expr>& cached) const {
    const auto& [combine, term, is_dot_product] = reduce_.reductions[number];
    CodeWriter code(shader, components_);
    Rewriter loops = bind_loops(code);
    assume_earlier_work(code, loops, number, cached);
    for (size_t i = 0; i < cached.size() && number == 0; ++i)
      code.assign(fmt::format("cached{}[iteration]", i), loops(cached[i]));
    const Expr own = loops(term);
    const bool is_fused = is_dot_product && own.op() == Op::kMul;
    code.assign("term", is_fused ? own.operands()[0] : own);
    if (is_fused) code.assign("factor", own.operands()[1]);
    return shader.expand("kernels/reduce/reduction.glsl",
                         {{"number", std::to_string(number)},
                          {"type", std::string(register_type(term.type()))},
                          {"identity", shader.value(identity_of(combine, term.type()))},
                          {"combine", operation(combine, term.type(), term.type(), Components{"a", "b"})},
                          {"is_fused", is_fused ? "1" : "0"},
                          {"term", code.finish()}});
  }

  Target target_;
  const Architecture::Reduce& table_;
  const Reduce& reduce_;
  bool along_row_ = false;  // Whether neighbours in memory belong to one row, or to neighbouring rows.
  int components_ = 1;      // The vectors go the way that memory does.
  Dim rows_;                // Whichever of these two the vectors go along is counted in vectors.
  Dim length_;
  int64_t cached_values_ = 0;  // For each element of a row.
};

}  // namespace

std::unique_ptr<Kernel> make_reduce_kernel(const Target& target) { return std::make_unique<ReduceKernel>(target); }

}  // namespace pumice::kernels
