// The kernel for Map: elementwise operators, copies, transpositions, gathers and scatters.
#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "ir/strides.h"
#include "kernels/codegen/code_writer.h"
#include "kernels/families.h"

namespace pumice::kernels {

using namespace ir;

namespace {

// A transposition walks tiles of kTileLines lines by kTileVectors vectors. Each run of 32 threads takes a quarter of
// the lines and half of the vectors, so its reads cover 8 neighbouring elements and its writes 4 neighbouring vectors.
constexpr int64_t kTileLines = 32;
constexpr int64_t kTileVectors = 8;
// Where the components of a vector may take different branches, each gets its own copy of the code. With more
// such branches than this, the kernel works on scalars, to bound the time to compile it.
constexpr int kMostDivergentBranches = 16;

class MapKernel : public Kernel {
 public:
  explicit MapKernel(const Target& target)
      : target_(target),
        map_(*target.node.as<Map>()),
        loops_(without_constants(target.node.kept)),
        count_(element_count(extents_of(loops_))),
        threads_(std::min(target.architecture().elementwise_threads, target.profile.max_threads)),
        widest_(map_.keeps_largest || !map_.condition.value_or(truth(true)).is_constant(1)
                    ? 1
                    : vector_width(target.graph.tensors[target.node.output])) {
    if (widest_ > 1 && has_many_divergent_branches()) widest_ = 1;
    if (widest_ > 1 || target.node.is_formula()) read_along_ = loop_that_reads_across();
    if (!read_along_) return;
    plane_ = extents_of({*read_along_, loops_.back()});
    tiled_scalars_ = element_count(tiled_extents(1));
    tiled_vectors_ = element_count(tiled_extents(widest_));
  }

  Variant choose(Evaluator& sizes) const override {
    const bool tiled = is_tiled(sizes);
    return MapVariant{sizes(tiled ? plane_[1] : count_) % widest_ == 0 ? widest_ : 1, tiled};
  }

  std::vector<Variant> neighbours(Evaluator& sizes) const override {
    std::vector<Variant> all;
    for (const ScaledSizes& scaled : nearby(sizes)) {
      const bool tiled = is_tiled(scaled);
      const Dim& length = tiled ? plane_[1] : count_;
      const bool is_whole = exact_div(length, widest_).has_value();
      if (is_whole || !length.constant()) all.emplace_back(MapVariant{widest_, tiled});
      if (!is_whole) all.emplace_back(MapVariant{1, tiled});
    }
    return all;
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    const auto [components, tiled] = std::get<MapVariant>(variant);
    const int64_t vectors =
        tiled ? sizes(components == 1 ? tiled_scalars_ : tiled_vectors_) : sizes(count_) / components;
    return {variant, pumice::ceil_div(vectors, threads_)};
  }

  std::string label(const Variant& variant) const override {
    const auto [components, tiled] = std::get<MapVariant>(variant);
    return fmt::format("map x{}{}", components, tiled ? " tiled" : "");
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    const auto [components, tiled] = std::get<MapVariant>(variant);
    ShaderWriter shader(target_, width);
    const Dim vectors = tiled ? element_count(tiled_extents(components)) : floor_div(count_, components);
    shader.define({{"THREADS", threads_}, {"VECTORS", vectors}});

    CodeWriter code(shader, components);
    Rewriter loops;
    Expr inside = truth(true);
    if (tiled) {
      const Index at = unflatten(code.argument("vector", vectors), tiled_extents(components));
      const Dim line = at[1] * kTileLines + at[3] * (kTileLines / 4) + at[5];
      const Dim first = (at[2] * kTileVectors + at[4] * (kTileVectors / 2) + at[6]) * components;
      loops.bind_flat(outer_loops(), at[0]).bind({*read_along_, loops_.back()}, {line, first + code.component()});
      inside = below(line, plane_[0]) & below(first, plane_[1]);
    } else {
      loops.bind_flat(loops_, code.vector_argument("vector", vectors));
    }

    const Node& node = target_.node;
    const Expr condition = inside & loops(map_.condition.value_or(truth(true)));
    if (map_.keeps_largest) {
      code.store_largest(node.output, loops(node.position), loops(node.value), condition);
    } else {
      code.store(node.output, loops(node.position), loops(node.value), condition);
    }
    return shader.finish("kernels/map/map.glsl", {{"store", code.finish()}});
  }

 private:
  bool is_tiled(auto& sizes) const {
    return read_along_ && sizes(plane_[0]) >= kTileLines && sizes(plane_[1]) >= kTileVectors * widest_;
  }

  // As in a Concat of many pieces that do not end on whole vectors.
  bool has_many_divergent_branches() const {
    std::vector<Expr> branches = parts_of({target_.node.value});
    std::erase_if(branches,
                  [](const Expr& part) { return part.op() != Op::kBranch || part.operands()[0].op() != Op::kBelow; });
    if (std::ssize(branches) <= kMostDivergentBranches) return false;
    const StripMined vectors(floor_div(count_, widest_), widest_);
    Rewriter loops;
    loops.bind_flat(loops_, vectors.index);
    const auto diverges = [&](const Expr& part) {
      const Dim tested = loops(part.operands()[0].dims()[0]);
      return tested.depends_on(vectors.inner) && !is_vector_access(tested, vectors.inner, widest_);
    };
    return std::ranges::count_if(branches, diverges) > kMostDivergentBranches;
  }

  // The loop that walks the main input's memory, if the innermost one, which walks the output's, jumps through it.
  std::optional<Dim> loop_that_reads_across() const {
    const std::vector<Expr> loads = target_.node.loads();
    if (loads.empty() || loops_.size() < 2) return std::nullopt;
    const Dim offset = target_.graph.offset_of(std::ranges::max(loads, {}, loops_that_move));
    const Dim nearest = std::ranges::min(loops_, {}, [&](const Dim& loop) { return typical_stride(offset, loop); });
    const bool jumps = !offset.dependence().device && offset.depends_on(loops_.back()) &&
                       typical_stride(offset, loops_.back()) >= kTileLines;
    return jumps && typical_stride(offset, nearest) == 1 ? std::optional(nearest) : std::nullopt;
  }

  Index outer_loops() const {
    Index outer = slice(loops_, 0, loops_.size() - 1);
    std::erase(outer, *read_along_);
    return outer;
  }

  Shape tiled_extents(int components) const {
    return {element_count(extents_of(outer_loops())),
            ceil_div(plane_[0], kTileLines),
            ceil_div(plane_[1], kTileVectors * components),
            4,
            2,
            kTileLines / 4,
            kTileVectors / 2};
  }

  Target target_;
  const Map& map_;
  Index loops_;
  Dim count_;
  int threads_;
  int widest_;
  std::optional<Dim> read_along_;
  Shape plane_;  // The extents of that loop and of the innermost.
  Dim tiled_scalars_, tiled_vectors_;
};

}  // namespace

std::unique_ptr<Kernel> make_map_kernel(const Target& target) { return std::make_unique<MapKernel>(target); }

}  // namespace pumice::kernels
