#include "kernels/gemm/gemv/mma_gemv_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/numbers.h"
#include "kernels/gemm/gemv/hidden_layer.h"
#include "kernels/gemm/gemv/statistics.h"
#include "kernels/gemm/groups.h"
#include "kernels/gemm/own_vectors.h"

namespace pumice::kernels::gemm {

using namespace ir;

namespace {

constexpr int kStepChunks = Partition::kStepChunks;
constexpr int kVectorColumns = Partition::kVectorColumns;
constexpr int kTurnsForLargest = 4;

class MmaGemvKernel : public Kernel {
 public:
  MmaGemvKernel(const Target& target, FragmentOrder order)
      : target_(target),
        contract_(*target.node.as<Contract>()),
        order_(std::move(order)),
        loops_(GemmLoops::of(target.node)),
        extents_(loops_.extents()),
        batch_(GemmLoops::typical_extents(target.node).batch),
        statistics_(target.node),
        hidden_layer_(target),
        k_steps_(pumice::ceil_div(extents_.k.offset(), order_.fragment().k)) {}

  // Memory is busy only while many loads are in flight. So more subgroups share K until the units are full.
  Variant choose(Evaluator& sizes) const override {
    const Architecture& table = target_.architecture();
    const int step_chunks = contract_.packed_codes ? contract_.packed_codes->bits / 4 : kStepChunks;
    MmaGemvVariant best{
        .rows = rows_for(sizes), .subgroups = 1, .steps = std::max(table.gemm.mma_gemv_chunks / step_chunks, 1)};
    while (threads(best) < least_threads(best)) best.subgroups *= 2;
    while (best.steps > 1 && !fits(best)) best.steps /= 2;

    const int64_t units = target_.profile.compute_units;
    const int64_t busy = units * table.unit.threads * 7 / 16;
    for (MmaGemvVariant more = best; groups(best, sizes) * threads(best) < busy; best = more) {
      more.subgroups *= 2;
      // The largest workgroup fills a unit, so products that could run side by side would wait. Only a long K is worth
      // that.
      const int turns = 2 * threads(more) > table.unit.threads / 2 ? kTurnsForLargest : 1;
      if (!fits(more) || int64_t{best.subgroups} * best.steps * turns >= k_steps_) break;
    }
    // Several waves of workgroups hide each other's waits, and then do better with fewer, longer turns.
    MmaGemvVariant longer = best;
    longer.steps *= 2;
    const bool has_waves = groups(best, sizes) * threads(best) > 3 * busy / 2;
    return best.rows == 1 && has_waves && fits(longer) && int64_t{longer.subgroups} * longer.steps <= k_steps_ ? longer
                                                                                                               : best;
  }

  std::vector<Variant> variants(Evaluator& sizes) const override {
    const auto best = std::get<MmaGemvVariant>(choose(sizes));
    std::vector<Variant> all{best};
    for (const int panels : {1, 2}) {
      for (const int steps : {best.steps, 2 * best.steps, best.steps / 2}) {
        for (const int subgroups : {best.subgroups, best.subgroups / 2, 2 * best.subgroups, best.subgroups / 4}) {
          const MmaGemvVariant other{best.rows, panels, subgroups, steps};
          const bool is_busy = steps > 0 && int64_t{subgroups} * steps < 2 * k_steps_;
          if (other != best && is_busy && fits(other)) all.emplace_back(other);
        }
      }
    }
    return all;
  }

  std::optional<Variant> smaller(const Variant& variant, Evaluator& /*sizes*/) const override {
    auto next = std::get<MmaGemvVariant>(variant);
    next.steps /= 2;
    return next.steps > 0 ? std::optional<Variant>(next) : std::nullopt;
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    return {variant, groups(std::get<MmaGemvVariant>(variant), sizes)};
  }

  std::string label(const Variant& variant) const override {
    const auto& own = std::get<MmaGemvVariant>(variant);
    return fmt::format("mma rows={} columns={} threads={} steps={}", own.rows, columns(own), threads(own), own.steps);
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    const auto& own = std::get<MmaGemvVariant>(variant);
    ShaderWriter shader(target_, width);
    order_.define(shader);
    shader.define({{"THREADS", threads(own)},
                   {"ROWS", own.rows},
                   {"OWN_PANELS", own.panels},
                   {"STEPS", own.steps},
                   {"SUBGROUP_CHUNKS", subgroup_chunks(own)},
                   {"TILES_N", ceil_div(extents_.n, columns(own))}});

    Holes holes = write_epilogue(shader, own);
    const int64_t chunks = round_up(k_steps_, int64_t{own.steps} * own.subgroups) * kStepChunks;
    const int chunk = order_.fragment().k / kStepChunks;
    holes["fetch_lhs"] = statistics_.write_lhs(shader, Statistics::As::kHalves, own.rows, chunk, chunks);
    holes.merge(statistics_.write(shader, own.rows, threads(own)));
    holes.merge(hidden_layer_.write(shader, threads(own)));
    holes.merge(write_groups(shader));
    return shader.finish("kernels/gemm/gemv/mma_gemv.glsl", holes);
  }

 private:
  // A free number of rows is rounded up, since each choice is another shader.
  int rows_for(Evaluator& sizes) const {
    const auto rows = static_cast<unsigned>(std::max<int64_t>(sizes(extents_.m), 1));
    return static_cast<int>(extents_.m.constant() || rows == 1 ? rows : std::max(std::bit_ceil(rows), 4U));
  }

  int columns(const MmaGemvVariant& variant) const { return variant.panels * order_.fragment().n; }
  int vectors(const MmaGemvVariant& variant) const { return variant.rows * columns(variant) / kVectorColumns; }
  int threads(const MmaGemvVariant& variant) const { return variant.subgroups * order_.mma().lanes; }

  int least_threads(const MmaGemvVariant& variant) const {
    return std::max({vectors(variant), statistics_.least_threads(variant.rows), hidden_layer_.least_threads(),
                     target_.architecture().gemm.min_gemv_threads});
  }

  int subgroup_chunks(const MmaGemvVariant& variant) const {
    return std::max(variant.rows * variant.steps * kStepChunks, vectors(variant));
  }

  bool fits(const MmaGemvVariant& variant) const {
    const DeviceProfile& profile = target_.profile;
    const int shared_bytes = kChunkBytes * subgroup_chunks(variant) * variant.subgroups +
                             statistics_.shared_bytes(variant.rows) + hidden_layer_.shared_bytes() +
                             order_.mma().shared_bytes(threads(variant));
    return threads(variant) >= least_threads(variant) && shared_bytes <= profile.shared_bytes &&
           threads(variant) <= std::min(profile.max_threads, target_.architecture().gemm.max_mma_gemv_threads);
  }

  int64_t groups(const MmaGemvVariant& variant, Evaluator& sizes) const {
    return sizes(extents_.m) == 0 ? 0 : sizes(batch_) * pumice::ceil_div(sizes(extents_.n), columns(variant));
  }

  // Its loads are made before the main loop, so that nothing waits for them afterwards.
  Holes write_epilogue(ShaderWriter& shader, const MmaGemvVariant& variant) const {
    const std::array<Axis, 3> axes{
        {{"batch", loops_.batch}, {"row", loops_.m, variant.rows}, {"tile_n", loops_.n, columns(variant)}}};
    CodeWriter code(shader, kVectorColumns);
    const Dim element = code.vector_argument("vector", vectors(variant));
    const Index at{axes[0].block_start(code), floor_div(element, columns(variant)),
                   axes[2].block_start(code) + mod(element, columns(variant))};
    code.assume(contract_.result(), "sum", kVectorColumns);
    OwnVectors own(code, target_.node);
    own.add(Point(code, axes, at), target_.node.value, truth(true));
    Holes holes{{"prefetch", own.write_loads(target_.architecture().gemm.max_early_loads)}};
    holes["finish"] = own.write_stores();
    return holes;
  }

  Target target_;
  const Contract& contract_;
  FragmentOrder order_;
  GemmLoops loops_;
  GemmLoops extents_;
  Dim batch_;  // That the grid covers.
  Statistics statistics_;
  HiddenLayer hidden_layer_;
  int64_t k_steps_;
};

}  // namespace

std::unique_ptr<Kernel> make_mma_gemv_kernel(const Target& target, const FragmentOrder& order) {
  return std::make_unique<MmaGemvKernel>(target, order);
}

}  // namespace pumice::kernels::gemm
