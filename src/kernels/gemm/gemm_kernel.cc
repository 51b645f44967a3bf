// The kernel for Contract: every matrix product, and every convolution as an implicit GEMM.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>

#include "base/lru_cache.h"
#include "base/numbers.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "kernels/families.h"
#include "kernels/gemm/cost.h"
#include "kernels/gemm/tiling.h"

namespace pumice::kernels {

using namespace ir;
using namespace gemm;

namespace {

constexpr size_t kRememberedChoices = 256;

// Rounds up to one of eight steps in each octave. That crosses the edge of no tile that is longer than a step.
int64_t coarsened(int64_t size) {
  return round_up(size, std::max(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size))) / 8, int64_t{1}));
}

// Whether a Reduce can stand in for the product.
bool is_plain_sum(const Node& node) {
  const Contract& contract = *node.as<Contract>();
  return !contract.has_int8_words() && !contract.groups && contract.condition.is_constant(1) &&
         std::ranges::count(parts_of({node.value}), Op::kShuffle, &Expr::op) == 0;
}

class GemmKernel : public Kernel {
 public:
  explicit GemmKernel(const Target& target)
      : target_(target),
        contract_(*target.node.as<Contract>()),
        strategy_(choose_strategy(target.profile, Operands::of(target.node))),
        extents_(GemmLoops::of(target.node).extents()),
        typical_(GemmLoops::typical_extents(target.node)) {
    // A tile shares each element of rhs among its rows. With very few rows, as when a language model decodes, it is
    // cheaper to reduce rhs straight from memory.
    if (contract_.packed_rhs) {
      gemv_ = strategy_->make_gemv(target);
      return;
    }
    gemv_.max_rows = target.architecture().gemm.max_gemv_rows;
    if (!is_plain_sum(target.node) || proves_less(gemv_.max_rows, extents_.m)) return;
    as_reduction_ = target.node;
    as_reduction_.narrowings.clear();  // It rounds no operand.
    as_reduction_.primitive = Reduce{{{Op::kAdd, contract_.rhs * contract_.lhs, is_float(contract_.lhs.type())}}};
    gemv_.kernel = make_reduce_kernel({target.graph, as_reduction_, target.profile});
  }

  Variant choose(Evaluator& sizes) const override {
    return takes_gemv(sizes) ? gemv_.kernel->choose(sizes) : best_of(tiling_for(sizes));
  }

  std::vector<Variant> neighbours(Evaluator& sizes) const override {
    std::vector<Variant> all;
    for (const ScaledSizes& scaled : nearby(sizes)) {
      if (!takes_gemv(scaled)) all.emplace_back(best_of(tiling_for(scaled)));
    }
    return all;
  }

  std::vector<Variant> variants(Evaluator& sizes) const override {
    std::vector<Variant> all = takes_gemv(sizes) ? gemv_.kernel->variants(sizes) : std::vector<Variant>();
    if (contract_.has_prologue()) return all;
    for (const GemmVariant& variant : tiling_for(sizes).ranked()) all.emplace_back(variant);
    return all;
  }

  std::optional<Variant> smaller(const Variant& variant, Evaluator& sizes) const override {
    if (is_gemv(variant)) return gemv_.kernel->smaller(variant, sizes);
    const Tiling tiling = tiling_for(sizes);
    return tiling.smaller(std::get<GemmVariant>(variant), kind_of_sizes(tiling));
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    if (is_gemv(variant)) return gemv_.kernel->dispatch(variant, sizes);
    const auto& [tile, split_k, subgroup_size, lender] = std::get<GemmVariant>(variant);
    const int64_t tiles = strategy_->tile_count(tile, {sizes(typical_.batch), sizes(extents_.m), sizes(extents_.n)});
    if (split_k == 1) return {.variant = variant, .groups = tiles};
    return {.variant = variant,
            .groups = tiles * split_k,
            .scratch_bytes = tiles * split_k * strategy_->scratch_bytes(tile),
            .counters = tiles};
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    return is_gemv(variant) ? gemv_.kernel->write(variant, width)
                            : strategy_->write(target_, std::get<GemmVariant>(variant), width);
  }

  std::string label(const Variant& variant) const override {
    if (is_gemv(variant)) return "gemv " + gemv_.kernel->label(variant);
    const auto& [tile, split_k, subgroup_size, lender] = std::get<GemmVariant>(variant);
    const auto text = [](const MatrixShape& shape) { return fmt::format("{}x{}x{}", shape.m, shape.n, shape.k); };
    return fmt::format("{} fragments={} subtiles={} split_k={}{}{}{}", strategy_->traits().name, text(tile.fragments),
                       text(tile.subtiles), split_k, tile.shares_lhs ? " shares_lhs" : "",
                       subgroup_label(target_.profile, subgroup_size),
                       lender ? fmt::format(" from={}", lender->name) : "");
  }

  std::optional<Cost> cost(const Variant& variant, Evaluator& sizes) const override {
    if (is_gemv(variant)) return std::nullopt;
    const CostCounts counts =
        count_costs(target_.profile, *strategy_, tiling_for(sizes).problem, std::get<GemmVariant>(variant));
    return Cost{strategy_->traits().name, estimate_time(counts, strategy_->tuning(*target_.profile.architecture).rates),
                named(counts)};
  }

 private:
  Tiling tiling_for(auto& sizes) const {
    return {.profile = target_.profile,
            .strategy = *strategy_,
            .problem = {sizes(typical_.batch), sizes(typical_.m), sizes(typical_.n), sizes(typical_.k)},
            .may_split_k = !contract_.sums_rows && !contract_.groups};
  }

  // With a prologue, a guard keeps the rows few. Only compiling ahead asks about more.
  bool takes_gemv(auto& sizes) const {
    return gemv_.kernel && (sizes(extents_.m) <= gemv_.max_rows || contract_.has_prologue());
  }
  static bool is_gemv(const Variant& variant) { return !std::holds_alternative<GemmVariant>(variant); }

  // Free sizes that round alike get one variant. So a new size seldom needs the cost model, and compiling ahead can
  // cover every size in its range.
  GemmVariant best_of(Tiling tiling) const {
    auto& [batch, m, n, k] = tiling.problem;
    if (!typical_.batch.constant()) batch = coarsened(batch);
    if (!extents_.m.constant()) m = coarsened(m);
    if (!extents_.n.constant()) n = coarsened(n);
    const std::scoped_lock lock(mutex_);
    if (const GemmVariant* known = choices_.find({batch, m, n, k})) return *known;
    return choices_.insert({batch, m, n, k}, tiling.best(kind_of_sizes(tiling)), 1);
  }

  Sizes kind_of_sizes(const Tiling& tiling) const {
    const bool is_fixed = is_static({typical_.batch, extents_.m, extents_.n, extents_.k});
    // Only M is free beside a packed weight. All values of it within one fragment get one tile, so that may be the
    // best.
    const bool is_settled = contract_.packed_rhs && tiling.problem.m <= strategy_->traits().fragment.m;
    return is_fixed || is_settled ? Sizes::kFixed : Sizes::kFree;
  }

  Target target_;
  const Contract& contract_;
  std::unique_ptr<const Strategy> strategy_;
  GemmLoops extents_;
  GemmLoops typical_;
  Node as_reduction_;
  Strategy::Gemv gemv_;  // Of that node, unless rhs is packed.
  mutable std::mutex mutex_;
  mutable LruCache<std::array<int64_t, 4>, GemmVariant> choices_{kRememberedChoices, kRememberedChoices};
};

}  // namespace

std::unique_ptr<Kernel> make_gemm_kernel(const Target& target) { return std::make_unique<GemmKernel>(target); }

}  // namespace pumice::kernels
