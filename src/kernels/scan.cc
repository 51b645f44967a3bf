// The kernel for Scan.
#include <algorithm>

#include "ir/rewrite.h"
#include "kernels/code_writer.h"
#include "kernels/glsl_types.h"

namespace pumice::kernels {

using namespace ir;

namespace {

class ScanKernel : public Kernel {
 public:
  explicit ScanKernel(const Target& target)
      : target_(target),
        rows_(element_count(extents_of(target.node.kept))),
        length_(element_count(extents_of(target.node.reduced))) {}

  Dispatch plan(Evaluator& sizes) const override {
    return {
        .variant = "scan", .write_shader = [this](IndexWidth width) { return write(width); }, .groups = sizes(rows_)};
  }

 private:
  Shader write(IndexWidth width) const {
    const Node& node = target_.node;
    const Expr& element = node.as<Scan>()->element;
    ShaderWriter shader(target_, width);
    shader.define({{"THREADS", std::min(256, target_.profile.max_threads)}});
    shader.define("Sum", register_type(element.type()));
    shader.define_size("ROWS", rows_);
    shader.define_size("LENGTH", length_);

    const auto loops = [&](CodeWriter& code) {
      Rewriter rewriter;
      rewriter.bind_flat(node.kept, code.argument("row", rows_))
          .bind_flat(node.reduced, code.argument("place", length_));
      return rewriter;
    };
    CodeWriter load(shader, 1);
    load.assign("element", loops(load)(element));
    CodeWriter store(shader, 1);
    Rewriter at = loops(store);
    store.assume(Expr::result(0, element.type()), "sum", 1);
    store.store(node.output, at(node.position), at(node.value));
    return shader.finish(fill("scan.glsl", {{"load", load.finish()}, {"store", store.finish()}}));
  }

  Target target_;
  Dim rows_;
  Dim length_;
};

}  // namespace

std::unique_ptr<Kernel> make_scan_kernel(const Target& target) { return std::make_unique<ScanKernel>(target); }

}  // namespace pumice::kernels
