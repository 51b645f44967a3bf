#include "kernels/reduce/stencil_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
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

constexpr int kChannels = 4;  // Of a thread. A longer strip saves more loads than a wider vector would.
constexpr int kMostPixels = 8;
constexpr int64_t kMostTaps = 32;          // In a line, all of which are written out.
constexpr int64_t kMostUnrolledTaps = 25;  // In a whole window.

// The loops of a stencil.
struct Stencil {
  static std::optional<Stencil> match(const Target& target);

  Expr input;   // The load that the window slides over.
  Index outer;  // The kept loops but for the next two.
  Dim pixel, channel;
  Index lines;  // The reduced loops but for the next.
  Dim tap;      // Moves along the same axis as `pixel`.
};

std::optional<Stencil> Stencil::match(const Target& target) {
  const Reduce& reduce = *target.node.as<Reduce>();
  const Index kept = without_constants(target.node.kept);
  const Index reduced = without_constants(target.node.reduced);
  if (reduce.spreads || reduce.reductions.size() != 1 || byte_size(reduce.reductions[0].term.type()) != 4 ||
      kept.size() < 2 || reduced.empty() || !is_static(extents_of(reduced)))
    return std::nullopt;
  const std::vector<Expr> loads = loads_in({reduce.reductions[0].term});
  if (loads.empty()) return std::nullopt;

  Stencil stencil{.input = std::ranges::max(loads, {}, loops_that_move),
                  .outer = slice(kept, 0, kept.size() - 2),
                  .pixel = kept[kept.size() - 2],
                  .channel = kept.back(),
                  .lines = slice(reduced, 0, reduced.size() - 1),
                  .tap = reduced.back()};
  const Dim offset = target.graph.offset_of(stencil.input);
  const auto step_of = [&](const Dim& loop) { return (Rewriter({loop}, {loop + 1})(offset) - offset).constant(); };
  const int64_t taps = extent_of(stencil.tap).offset();
  const int64_t pixel_step = step_of(stencil.pixel).value_or(0);
  const int64_t tap_step = step_of(stencil.tap).value_or(0);
  const bool overlaps = pixel_step > 0 && tap_step > 0 && pixel_step % tap_step == 0 && pixel_step < taps * tap_step;
  const auto vectors = exact_div(extent_of(stencil.channel), kChannels);
  if (!overlaps || taps > kMostTaps || !vectors) return std::nullopt;
  const StripMined channel(*vectors, kChannels);
  if (!is_vector_access(Rewriter({stencil.channel}, {channel.index})(offset), channel.inner, kChannels))
    return std::nullopt;
  return stencil;
}

class StencilKernel : public Kernel {
 public:
  StencilKernel(const Target& target, Stencil stencil, std::unique_ptr<Kernel> general)
      : target_(target),
        stencil_(std::move(stencil)),
        general_(std::move(general)),
        width_(extent_of(stencil_.pixel)),
        rows_(element_count(extents_of(stencil_.outer))),
        vectors_(floor_div(extent_of(stencil_.channel), kChannels)),
        inputs_(element_count(target.graph.tensors[stencil_.input.id()].shape)),
        threads_(std::min(target.architecture().reduce.threads, target.profile.max_threads)) {}

  Variant choose(Evaluator& sizes) const override {
    const auto own = choose_for(sizes);
    return own ? *own : general_->choose(sizes);
  }

  std::vector<Variant> neighbours(Evaluator& sizes) const override {
    std::vector<Variant> all = general_->neighbours(sizes);
    // Strips take the place of a variant that has come before, which keeps the nearest first.
    const std::vector<ScaledSizes> scales = nearby(sizes);
    std::set<Variant> seen;
    for (size_t i = 0; i < scales.size(); ++i) {
      if (!seen.insert(all[i]).second) all[i] = choose_for(scales[i]).value_or(all[i]);
    }
    return all;
  }

  std::vector<Variant> variants(Evaluator& sizes) const override {
    std::vector<Variant> all{choose(sizes)};
    std::vector<Variant> others;
    for (const int pixels : strip_lengths(sizes)) others.emplace_back(StencilVariant{pixels});
    for (const Variant& other : join(others, general_->variants(sizes))) {
      if (other != all[0]) all.push_back(other);
    }
    return all;
  }

  std::optional<Variant> smaller(const Variant& variant, Evaluator& sizes) const override {
    const auto* own = std::get_if<StencilVariant>(&variant);
    if (!own) return general_->smaller(variant, sizes);
    return own->pixels > 2 ? StencilVariant{(own->pixels + 1) / 2} : general_->choose(sizes);
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    const auto* own = std::get_if<StencilVariant>(&variant);
    if (!own) return general_->dispatch(variant, sizes);
    return {variant, pumice::ceil_div(strips(own->pixels, sizes), threads_)};
  }

  std::string label(const Variant& variant) const override {
    const auto* own = std::get_if<StencilVariant>(&variant);
    return own ? fmt::format("stencil pixels={}", own->pixels) : general_->label(variant);
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    const auto* own = std::get_if<StencilVariant>(&variant);
    if (!own) return general_->write(variant, width);
    const Node& node = target_.node;
    const auto& [combine, term, is_dot_product] = node.as<Reduce>()->reductions[0];
    const bool is_fused = is_dot_product && term.op() == Op::kMul;
    const int64_t lines = element_count(extents_of(stencil_.lines)).offset();
    const int64_t taps = extent_of(stencil_.tap).offset();
    const Shape grid{rows_, ceil_div(width_, own->pixels), vectors_};

    ShaderWriter shader(target_, width);
    shader.define({{"THREADS", threads_},
                   {"PIXELS", own->pixels},
                   {"LINES", lines},
                   {"STRIPS", element_count(grid)},
                   {"LINE_LOOP", lines * taps <= kMostUnrolledTaps ? "[[unroll]]" : "[[dont_unroll]]"}});

    // Pixels and taps are written out, so that the index algebra finds the loads that they share.
    CodeWriter code(shader, kChannels);
    const Strip strip(*this, code, grid, own->pixels);
    const Dim line = code.argument("line", lines);
    const Expr first = with_unconditional_loads(is_fused ? term.operands()[0] : term);
    std::string of_line;
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int pixel = 0; pixel < own->pixels; ++pixel) {
        Rewriter loops = std::move(strip.at(pixel).bind_flat(stencil_.lines, line).bind({stencil_.tap}, {tap}));
        code.assign("term", loops(first));
        if (is_fused) code.assign("factor", loops(term.operands()[1]));
        of_line += fmt::format("{}\naccumulate({});\n", code.finish(), pixel);
      }
    }
    return shader.finish("kernels/reduce/stencil.glsl",
                         {{"type", std::string(register_type(term.type()))},
                          {"identity", shader.value(identity_of(combine, term.type()))},
                          {"combine", is_fused ? "fma(b, factor[c], a)"
                                               : operation(combine, term.type(), term.type(), Components{"a", "b"})},
                          {"line", of_line},
                          {"store", write_stores(shader, grid, own->pixels)}});
  }

 private:
  // A thread's pixels. The last strip of a row is moved back to end with the row, so no window lies outside.
  struct Strip {
    Strip(const StencilKernel& kernel, CodeWriter& code, const Shape& grid, int pixels)
        : stencil(kernel.stencil_),
          place(unflatten(code.argument("strip", element_count(grid)), grid)),
          channel(place[2] * kChannels + code.component()),
          first_own(place[1] * pixels),
          first(exact_div(kernel.width_, pixels) ? first_own : min(first_own, kernel.width_ - pixels)) {}

    Rewriter at(int pixel) const {
      return std::move(
          Rewriter({stencil.pixel, stencil.channel}, {first + pixel, channel}).bind_flat(stencil.outer, place[0]));
    }

    const Stencil& stencil;
    Index place;
    Dim channel, first_own, first;
  };

  std::string write_stores(ShaderWriter& shader, const Shape& grid, int pixels) const {
    const Node& node = target_.node;
    const DataType type = node.as<Reduce>()->reductions[0].term.type();
    CodeWriter code(shader, kChannels);
    const Strip strip(*this, code, grid, pixels);
    for (int pixel = 0; pixel < pixels; ++pixel) {
      Rewriter loops = strip.at(pixel);
      const Expr total = Expr::result(pixel, type);
      code.assume(total, fmt::format("totals[{}]", pixel), kChannels);
      code.store(node.output, loops(node.position), replace(loops(node.value), Expr::result(0, type), total),
                 !below(strip.first + pixel, strip.first_own));
    }
    return code.finish();
  }

  // The padding reads the nearest pixel and drops it. Behind branches, the loads would wait for each other.
  Expr with_unconditional_loads(const Expr& term) const {
    const Expr& input = stencil_.input;
    if (input.dims().empty() || loads_in({input}).size() > 1) return term;
    Index inside = input.dims();
    for (size_t axis = 0; axis < inside.size(); ++axis) {
      if (!inside[axis].depends_on(stencil_.channel))
        inside[axis] = min(max(inside[axis], 0), target_.graph.tensors[input.id()].shape[axis] - 1);
    }
    return Rewriter([&](const Expr& part) -> std::optional<Expr> {
      if (part.op() != Op::kBranch || part.operands()[0].depends_on(stencil_.channel) || part.operands()[1] != input ||
          !part.operands()[2].is_uniform())
        return std::nullopt;
      return where(part.operands()[0], Expr::load(input.id(), input.type(), inside), part.operands()[2]);
    })(term);
  }

  int64_t strips(int pixels, auto& sizes) const {
    return sizes(rows_) * pumice::ceil_div(sizes(width_), pixels) * sizes(vectors_);
  }

  // The longest first. A fixed width is cut evenly, and a free one gets one length, since each is another shader.
  std::vector<int> strip_lengths(auto& sizes) const {
    const int64_t width = sizes(width_);
    std::vector<int> all;
    for (int most = kMostPixels; most >= 2 && width >= 2 && sizes(inputs_) > 0; most /= 2) {
      const auto pixels =
          static_cast<int>(width_.constant() ? pumice::ceil_div(width, pumice::ceil_div(width, most)) : most);
      if (pixels <= width && (width_.constant() || most == kMostPixels / 2) && std::ranges::count(all, pixels) == 0)
        all.push_back(pixels);
    }
    return all;
  }

  // A thread has many loads in flight, so fewer threads than usual keep a unit busy.
  std::optional<Variant> choose_for(auto& sizes) const {
    const int64_t busy = int64_t{target_.profile.compute_units} * target_.architecture().unit.busy_threads / 4;
    for (const int pixels : strip_lengths(sizes)) {
      if (strips(pixels, sizes) >= busy) return StencilVariant{pixels};
    }
    return std::nullopt;
  }

  Target target_;
  Stencil stencil_;
  std::unique_ptr<Kernel> general_;
  Dim width_, rows_, vectors_;
  Dim inputs_;  // The elements that the window slides over.
  int threads_;
};

}  // namespace

std::unique_ptr<Kernel> with_stencil(const Target& target, std::unique_ptr<Kernel> general) {
  auto stencil = Stencil::match(target);
  return stencil ? std::make_unique<StencilKernel>(target, *std::move(stencil), std::move(general))
                 : std::move(general);
}

}  // namespace pumice::kernels
