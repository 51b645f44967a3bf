// The kernel for Contract: every matrix product, and every convolution as an implicit GEMM.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>

#include "base/lru_cache.h"
#include "base/numbers.h"
#include "ir/loops.h"
#include "kernels/families.h"
#include "kernels/gemm/cost.h"
#include "kernels/gemm/gemv/gemv_kernel.h"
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

class GemmKernel : public Kernel {
 public:
  explicit GemmKernel(const Target& target)
      : target_(target),
        contract_(*target.node.as<Contract>()),
        strategy_(choose_strategy(target.profile, Operands::of(target.node))),
        extents_(GemmLoops::of(target.node).extents()),
        max_gemv_rows_(target.architecture().gemm.max_gemv_rows) {
    // A tile shares each element of rhs among its rows. With very few rows, as when a language model decodes, it is
    // cheaper to reduce rhs straight from memory. A weight that is packed for matrix units has tiles for that.
    if (contract_.has_int8_words() || proves_less(max_gemv_rows_, extents_.m)) return;
    if (contract_.packed_rhs) {
      if (strategy_->traits().packs_for_gemv && is_float(contract_.sum_type()))
        gemv_ = make_gemv_kernel(target, *strategy_);
      return;
    }
    as_reduction_ = target.node;
    as_reduction_.narrowings.clear();  // It rounds no operand.
    as_reduction_.primitive = Reduce{{{Op::kAdd, contract_.rhs * contract_.lhs, is_float(contract_.lhs.type())}}};
    gemv_ = make_reduce_kernel({target.graph, as_reduction_, target.profile});
  }

  Variant choose(Evaluator& sizes) const override {
    const Tiling tiling = tiling_for(sizes);
    return is_gemv(tiling) ? gemv_->choose(sizes) : best_of(tiling);
  }

  std::vector<Variant> neighbours(Evaluator& sizes) const override {
    std::vector<Variant> all;
    for (const ScaledSizes& scaled : nearby(sizes)) {
      if (const Tiling tiling = tiling_for(scaled); !is_gemv(tiling)) all.emplace_back(best_of(tiling));
    }
    return all;
  }

  std::vector<Variant> variants(Evaluator& sizes) const override {
    const Tiling tiling = tiling_for(sizes);
    std::vector<Variant> all = is_gemv(tiling) ? gemv_->variants(sizes) : std::vector<Variant>();
    for (const GemmVariant& variant : tiling.ranked()) all.emplace_back(variant);
    return all;
  }

  std::optional<Variant> smaller(const Variant& variant, Evaluator& sizes) const override {
    if (is_gemv(variant)) return gemv_->smaller(variant, sizes);
    const Tiling tiling = tiling_for(sizes);
    return tiling.smaller(std::get<GemmVariant>(variant), kind_of_sizes(tiling));
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    if (is_gemv(variant)) return gemv_->dispatch(variant, sizes);
    const auto& [tile, split_k, subgroup_size, lender] = std::get<GemmVariant>(variant);
    const int64_t tiles = strategy_->tile_count(tile, tiling_for(sizes).problem);
    if (split_k == 1) return {.variant = variant, .groups = tiles};
    return {.variant = variant,
            .groups = tiles * split_k,
            .scratch_bytes = tiles * split_k * strategy_->scratch_bytes(tile),
            .counters = tiles};
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    return is_gemv(variant) ? gemv_->write(variant, width)
                            : strategy_->write(target_, std::get<GemmVariant>(variant), width);
  }

  std::string label(const Variant& variant) const override {
    if (is_gemv(variant)) return "gemv " + gemv_->label(variant);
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
            .problem = {sizes(extents_.batch), sizes(extents_.m), sizes(extents_.n), sizes(extents_.k)},
            .may_split_k = !contract_.sums_rows};
  }

  bool is_gemv(const Tiling& tiling) const { return gemv_ && tiling.problem.m <= max_gemv_rows_; }
  static bool is_gemv(const Variant& variant) { return !std::holds_alternative<GemmVariant>(variant); }

  // Free sizes that round alike get one variant. So a new size seldom needs the cost model, and compiling ahead can
  // cover every size in its range.
  GemmVariant best_of(Tiling tiling) const {
    auto& [batch, m, n, k] = tiling.problem;
    if (!extents_.batch.constant()) batch = coarsened(batch);
    if (!extents_.m.constant()) m = coarsened(m);
    if (!extents_.n.constant()) n = coarsened(n);
    const std::scoped_lock lock(mutex_);
    if (const GemmVariant* known = choices_.find({batch, m, n, k})) return *known;
    return choices_.insert({batch, m, n, k}, tiling.best(kind_of_sizes(tiling)), 1);
  }

  Sizes kind_of_sizes(const Tiling& tiling) const {
    const bool is_fixed = is_static({extents_.batch, extents_.m, extents_.n, extents_.k});
    // Only M is free beside a packed weight. All values of it within one fragment get one tile, so that may be the
    // best.
    const bool is_settled = contract_.packed_rhs && tiling.problem.m <= strategy_->traits().fragment.m;
    return is_fixed || is_settled ? Sizes::kFixed : Sizes::kFree;
  }

  Target target_;
  const Contract& contract_;
  std::unique_ptr<const Strategy> strategy_;
  GemmLoops extents_;
  int64_t max_gemv_rows_;
  Node as_reduction_;
  std::unique_ptr<Kernel> gemv_;  // Of that node, unless rhs is packed. Null if tiles take every M.
  mutable std::mutex mutex_;
  mutable LruCache<std::array<int64_t, 4>, GemmVariant> choices_{kRememberedChoices, kRememberedChoices};
};

}  // namespace

std::unique_ptr<Kernel> make_gemm_kernel(const Target& target) { return std::make_unique<GemmKernel>(target); }

}  // namespace pumice::kernels
