// The kernel for Transform: the weights, inputs and outputs of Winograd's convolution.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numbers>
#include <numeric>
#include <ranges>

#include "base/numbers.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "kernels/codegen/code_writer.h"
#include "kernels/families.h"

namespace pumice::kernels {

using namespace ir;

namespace {

std::string initializer_of(const Transform::Matrix& matrix) {
  std::vector<std::string> rows;
  for (const std::vector<float>& row : matrix) {
    std::vector<std::string> entries;
    for (const float entry : row) entries.push_back(fmt::format("{:#.9g}", entry));
    rows.push_back(fmt::format("{{{}}}", fmt::join(entries, ", ")));
  }
  return fmt::format("{{{}}}", fmt::join(rows, ", "));
}

// Its multiples visit every number below `count`, and are evenly spread from the first few on.
int64_t scattering_stride(int64_t count) {
  auto stride = static_cast<int64_t>(static_cast<double>(count) / std::numbers::phi);
  while (std::gcd(stride, count) != 1) ++stride;
  return stride;
}

class TransformKernel : public Kernel {
 public:
  explicit TransformKernel(const Target& target)
      : target_(target),
        transform_(*target.node.as<Transform>()),
        loops_(TransformLoops::of(target.node)),
        size_(static_cast<int>(transform_.matrix.size())),
        source_size_(static_cast<int>(transform_.matrix[0].size())) {}

  Variant choose(Evaluator& /*sizes*/) const override {
    // Each thread does much, so workgroups are smaller than a Map's, and spread a small image over more units.
    return TransformVariant{std::min(target_.architecture().elementwise_threads / 2, target_.profile.max_threads)};
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    return {variant, pumice::ceil_div(sizes(extent_of(loops_.tile)), std::get<TransformVariant>(variant).threads)};
  }

  std::string label(const Variant& /*variant*/) const override {
    return fmt::format("transform {0}x{0} to {1}x{1}", source_size_, size_);
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    ShaderWriter shader(target_, width);
    shader.define({{"THREADS", std::get<TransformVariant>(variant).threads},
                   {"SIZE", size_},
                   {"SOURCE_SIZE", source_size_},
                   {"MATRIX_ROWS", initializer_of(transform_.matrix)},
                   {"TILES", extent_of(loops_.tile)}});
    Holes holes{{"terms", transform_.direct_sum ? write_terms(shader, *transform_.direct_sum) : ""}};

    // Every load and store is spelled out, so that the index algebra finds what their addresses share.
    CodeWriter code(shader, 1);
    const Dim tile = code.argument("tile", extent_of(loops_.tile));
    for (int n = 0; n < source_size_ * source_size_; ++n) {
      Rewriter at({loops_.tile, loops_.source_row, loops_.source_column}, {tile, n / source_size_, n % source_size_});
      code.assign(fmt::format("elements[{}]", n), at(transform_.element));
    }
    std::vector<Rewriter> points;
    for (int n = 0; n < size_ * size_; ++n) {
      Rewriter& at = points.emplace_back(target_.node.kept, Index{tile, n / size_, n % size_});
      code.assign(fmt::format("is_stored[{}]", n), at(transform_.condition));
    }
    holes["load"] = code.finish();
    holes["store"] = write_stores(code, points);
    return shader.finish("kernels/transform/transform.glsl", holes);
  }

 private:
  std::string write_terms(ShaderWriter& shader, const Transform::DirectSum& sum) const {
    const int64_t steps = extent_of(sum.step).constant().value();
    shader.define({{"MAX_LOST_BITS", sum.max_lost_bits},
                   {"TERMS", std::ssize(sum.terms)},
                   {"STEPS", steps},
                   {"STEP_STRIDE", scattering_stride(steps)}});
    CodeWriter code(shader, 1);
    Rewriter at(join(target_.node.kept, {sum.step}),
                {code.argument("tile", extent_of(loops_.tile)), code.argument("row", size_),
                 code.argument("column", size_), code.argument("step", steps)});
    for (size_t n = 0; n < sum.terms.size(); ++n) code.assign(fmt::format("terms[{}]", n), at(sum.terms[n]));
    return code.finish();
  }

  std::string write_stores(CodeWriter& code, std::vector<Rewriter>& points) const {
    const Node& node = target_.node;
    std::vector<Expr> values;
    for (int n = 0; n < std::ssize(points); ++n) {
      const Expr result = Expr::result(n, DataType::kFloat32);
      code.assume(result, fmt::format("results[{}]", n), 1);
      values.push_back(replace(points[n](node.value), Transform::result(), result));
    }
    // Biases and residuals are loaded before the first store, so that they are in flight together.
    const std::vector<Expr> loads = certain_parts(values, [](const Expr& part) {
      return part.op() == Op::kLoad && std::ranges::count(parts_of({part}), Op::kResult, &Expr::op) == 0;
    });
    for (const Expr& load : loads | std::views::take(target_.architecture().gemm.max_early_loads)) code.evaluate(load);
    for (size_t n = 0; n < points.size(); ++n)
      code.store(node.output, points[n](node.position), values[n], points[n](transform_.condition));
    return code.finish();
  }

  Target target_;
  const Transform& transform_;
  TransformLoops loops_;
  int size_;
  int source_size_;
};

}  // namespace

std::unique_ptr<Kernel> make_transform_kernel(const Target& target) {
  return std::make_unique<TransformKernel>(target);
}

}  // namespace pumice::kernels
