// The kernel for Map.
#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.h"
#include "ir/rewrite.h"
#include "kernels/code_writer.h"

namespace pumice::kernels {

using namespace ir;

namespace {

class MapKernel : public Kernel {
 public:
  explicit MapKernel(const Target& target)
      : target_(target),
        count_(element_count(extents_of(target.node.kept))),
        threads_(std::min(256, target.profile.max_threads)),
        widest_(target.node.is_formula() ? vector_width(target.graph.tensors[target.node.output]) : 1) {}

  Dispatch plan(Evaluator& sizes) const override {
    const int64_t count = sizes(count_);
    const int lanes = count % widest_ == 0 ? widest_ : 1;
    return {.variant = fmt::format("map x{}", lanes),
            .write_shader = [this, lanes](IndexWidth width) { return write(lanes, width); },
            .groups = pumice::ceil_div(count / lanes, threads_)};
  }

 private:
  Shader write(int lanes, IndexWidth width) const {
    ShaderWriter shader(target_, width);
    const Dim vectors = floor_div(count_, lanes);
    shader.define({{"THREADS", threads_}});
    shader.define_size("VECTORS", vectors);

    CodeWriter code(shader, lanes);
    Node node = target_.node;
    node.rewrite(Rewriter().bind_flat(node.kept, code.vector_argument("vector", vectors)));
    code.store(node.output, node.position, node.value, node.as<Map>()->condition.value_or(truth(true)));
    return shader.finish(fill("map.glsl", {{"store", code.finish()}}));
  }

  Target target_;
  Dim count_;
  int threads_;
  int widest_;
};

}  // namespace

std::unique_ptr<Kernel> make_map_kernel(const Target& target) { return std::make_unique<MapKernel>(target); }

}  // namespace pumice::kernels
