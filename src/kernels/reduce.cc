// The kernel for Reduce: softmax, norms, pooling, depthwise convolution.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "base/numbers.h"
#include "ir/rewrite.h"
#include "ir/strides.h"
#include "kernels/code_writer.h"
#include "kernels/glsl_types.h"

namespace pumice::kernels {

using namespace ir;

namespace {

// A thread unrolls its loop, and keeps its part of the row in registers, up to these sizes.
constexpr int64_t kMostUnrolled = 64;
constexpr int64_t kMostCachedValues = 64;
// Enough threads on a compute unit to hide the latency of memory.
constexpr int64_t kBusyThreads = 512;

// What the first step computes and later ones need again: for a norm, the row itself.
std::vector<Expr> worth_caching(const Node& node) {
  const Reduce& reduce = *node.as<Reduce>();
  std::unordered_set<Digest> first;
  for (const Expr& part : parts_of({reduce.steps[0].term})) first.insert(part.hash());
  std::vector<Expr> later;
  for (const Reduce::Step& step : slice(reduce.steps, 1)) later.push_back(step.term);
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
  explicit ReduceKernel(const Target& target) : target_(target), reduce_(*target.node.as<Reduce>()) {
    const Node& node = target.node;
    rows_ = element_count(extents_of(node.kept));
    length_ = element_count(extents_of(node.reduced));
    const std::vector<Expr> loads = loads_in({reduce_.steps[0].term});
    if (loads.empty()) return;

    const Expr main = std::ranges::max(loads, {}, loops_that_move);
    const Dim offset = target.graph.offset_of(main);
    along_row_ = typical_stride(offset, innermost(node.reduced)) < typical_stride(offset, innermost(node.kept));
    const Index& walked = along_row_ ? node.reduced : node.kept;
    Dim& extent = along_row_ ? length_ : rows_;
    const Tensor& source = target.graph.tensors[main.id()];
    for (const int lanes : {8, 4}) {
      const auto vectors = exact_div(extent, lanes);
      if (!vectors) continue;
      const Dim lane = Dim::variable(kMaxVariables - 1, lanes);
      const Dim at = Rewriter().bind_flat(walked, Dim::variable(kMaxVariables - 2, *vectors) * lanes + lane)(offset);
      if ((lanes <= vector_width(source) && is_vector_access(at, lane, lanes)) || lanes_share_word(source, at, lane)) {
        lanes_ = lanes;
        extent = *vectors;
        break;
      }
    }
  }

  Dispatch plan(Evaluator& sizes) const override {
    return dispatch(sizes, choose_slices(sizes(rows_), sizes(length_)));
  }

  std::vector<Dispatch> neighbours(Evaluator& sizes) const override {
    std::vector<Dispatch> all;
    for (const Scaled& scaled : nearby(sizes))
      all.push_back(dispatch(sizes, choose_slices(scaled(rows_), scaled(length_))));
    return all;
  }

  std::vector<Dispatch> alternatives(Evaluator& sizes) const override {
    std::vector<Dispatch> all;
    for (int slices = 1; slices <= most_threads() && slices < 2 * sizes(length_); slices *= 2)
      all.push_back(dispatch(sizes, slices));
    return all;
  }

 private:
  // How many threads share a row.
  int choose_slices(int64_t rows, int64_t length) const {
    const int64_t wanted = pumice::ceil_div(target_.profile.compute_units * kBusyThreads, std::max<int64_t>(rows, 1));
    // Along a row, neighbouring threads should read neighbouring memory however many rows there are.
    const int64_t coalescing = along_row_ ? std::min<int64_t>(pumice::ceil_div(length, 4), 256) : 1;
    // A free length sets no limit, so that a growing one keeps its shader. Only an idle device has threads to spare.
    const int64_t useful = !length_.constant() ? INT32_MAX : along_row_ ? length : length < 16 ? 1 : length / 4;
    auto slices =
        std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(std::min(std::max(wanted, coalescing), useful), 1)));
    // Free sizes get a coarse choice, since each choice is another shader.
    if (!rows_.constant() || !length_.constant())
      slices = slices <= (along_row_ ? 0 : 4) ? 1 : slices <= 128 ? 32 : 256;
    return static_cast<int>(std::min<uint64_t>(slices, most_threads()));
  }

  int most_threads() const {
    int bytes_for_each = 0;
    for (const Reduce::Step& step : reduce_.steps)
      bytes_for_each += std::max(byte_size(step.term.type()), 4) * results();
    const int fitting = shuffles() ? 1024 : target_.profile.shared_bytes / bytes_for_each;
    return static_cast<int>(
        std::bit_floor(static_cast<unsigned>(std::min({1024, target_.profile.max_threads, fitting}))));
  }

  int threads(int slices) const {
    return std::max(slices, std::min(along_row_ || slices == 1 ? 128 : 4 * slices, std::min(256, most_threads())));
  }
  int results() const { return along_row_ ? 1 : lanes_; }

  bool shuffles() const {
    const auto is_narrow = [](const Reduce::Step& step) { return byte_size(step.term.type()) <= 4; };
    return target_.profile.subgroup_size != 0 && std::ranges::all_of(reduce_.steps, is_narrow);
  }

  Dispatch dispatch(Evaluator& sizes, int slices) const {
    return {.variant = fmt::format("reduce {} x{} slices={}", along_row_ ? "along" : "across", lanes_, slices),
            .write_shader = [this, slices](IndexWidth width) { return write(slices, width); },
            .groups = pumice::ceil_div(sizes(rows_), threads(slices) / slices)};
  }

  Rewriter bind_loops(CodeWriter& code) const {
    Rewriter rewriter;
    rewriter.bind_flat(target_.node.kept,
                       along_row_ ? code.argument("row", rows_) : code.vector_argument("row", rows_));
    rewriter.bind_flat(target_.node.reduced,
                       along_row_ ? code.vector_argument("place", length_) : code.argument("place", length_));
    return rewriter;
  }

  void assume_earlier_work(CodeWriter& code, Rewriter& loops, size_t steps_done,
                           const std::vector<Expr>& cached) const {
    for (size_t step = 0; step < steps_done; ++step) {
      code.assume(Expr::result(static_cast<int>(step), reduce_.steps[step].term.type()), fmt::format("result{}", step),
                  results());
    }
    for (size_t i = 0; i < cached.size() && steps_done > 0; ++i)
      code.assume(loops(cached[i]), fmt::format("cached{}[turn]", i), lanes_);
  }

  std::string write_step(ShaderWriter& shader, size_t number, const std::vector<Expr>& cached) const {
    const auto& [combine, term, is_dot_product] = reduce_.steps[number];
    CodeWriter code(shader, lanes_);
    Rewriter loops = bind_loops(code);
    assume_earlier_work(code, loops, number, cached);
    for (size_t i = 0; i < cached.size() && number == 0; ++i)
      code.assign(fmt::format("cached{}[turn]", i), loops(cached[i]));
    const Expr own = loops(term);
    const bool is_fused = is_dot_product && own.op() == Op::kMul;
    code.assign("term", is_fused ? own.operands()[0] : own);
    if (is_fused) code.assign("factor", own.operands()[1]);
    return fill("reduce_step.glsl", {{"step", std::to_string(number)},
                                     {"type", std::string(register_type(term.type()))},
                                     {"identity", shader.value(identity_of(combine, term.type()))},
                                     {"combine", operation(combine, term.type(), term.type(), Lanes{"a", "b"})},
                                     {"is_fused", is_fused ? "1" : "0"},
                                     {"term", code.finish()}});
  }

  Shader write(int slices, IndexWidth width) const {
    const Node& node = target_.node;
    const Dim turns = ceil_div(length_, slices);
    const bool unrolled = turns.constant() && turns != 0 && turns.offset() <= kMostUnrolled;
    std::vector<Expr> cached = worth_caching(node);
    if (reduce_.spreads && turns == 1 && !cached.empty()) {
      const std::vector<Expr> weights = worth_prefetching(target_.graph, node);
      if (lanes_ * (std::ssize(cached) + std::ssize(weights)) <= kMostCachedValues) cached = join(cached, weights);
    }
    if (!unrolled || turns.offset() * lanes_ * std::ssize(cached) > kMostCachedValues) cached.clear();

    ShaderWriter shader(target_, width);
    if (shuffles() && slices > 1 && threads(slices) >= target_.profile.subgroup_size) shader.use_subgroups();
    shader.define({{"THREADS", threads(slices)},
                   {"SLICES", slices},
                   {"LANES", lanes_},
                   {"ALONG_ROW", along_row_},
                   {"SPREADS", reduce_.spreads},
                   {"UNROLLED_TURNS", unrolled ? turns.offset() : 0}});
    shader.define_size("ROWS", rows_);
    shader.define_size("LENGTH", length_);
    if (!node.narrowings.empty()) {
      shader.define({{"MEAN_CHECK", shader.add_range_check(node.narrowings)}});
      shader.define_size("ROW_LENGTH", element_count(extents_of(node.reduced)));
    }

    Holes holes{{"cache", ""}, {"steps", ""}, {"run_steps", ""}};
    for (size_t i = 0; i < cached.size(); ++i) {
      holes["cache"] += fmt::format("{} cached{}[UNROLLED_TURNS][LANES];\n", register_type(cached[i].type()), i);
    }
    for (size_t step = 0; step < reduce_.steps.size(); ++step) {
      holes["steps"] += write_step(shader, step, cached);
      holes["run_steps"] += fmt::format("step{}(row, slice);\n", step);
    }
    // Without spreading, lanes along the row have been folded into one.
    CodeWriter code(shader, reduce_.spreads ? lanes_ : results());
    Rewriter loops = bind_loops(code);
    assume_earlier_work(code, loops, reduce_.steps.size(), reduce_.spreads ? cached : std::vector<Expr>{});
    code.store(node.output, loops(node.position), loops(node.value));
    holes["store"] = code.finish();
    return shader.finish(fill("reduce.glsl", holes));
  }

  Target target_;
  const Reduce& reduce_;
  bool along_row_ = false;  // Whether neighbours in memory belong to one row, or to neighbouring rows.
  int lanes_ = 1;           // The vectors go the way that memory does.
  Dim rows_;                // Whichever of these two the vectors go along is counted in vectors.
  Dim length_;
};

}  // namespace

std::unique_ptr<Kernel> make_reduce_kernel(const Target& target) { return std::make_unique<ReduceKernel>(target); }

}  // namespace pumice::kernels
