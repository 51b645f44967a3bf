// The kernel for Sort.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/codegen/glsl_types.h"
#include "kernels/codegen/row_kernel.h"
#include "kernels/families.h"

namespace pumice::kernels {

using namespace ir;

namespace {

class SortKernel : public RowKernel {
 public:
  using RowKernel::RowKernel;

  Variant choose(Evaluator& sizes) const override { return SortVariant{static_cast<int>(padded_length(sizes))}; }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    const int length = std::get<SortVariant>(variant).padded_length;
    return {variant, groups(sizes, entries(length) / length)};
  }

  std::string label(const Variant& variant) const override {
    return fmt::format("sort padded_length={}", std::get<SortVariant>(variant).padded_length);
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    const int length = std::get<SortVariant>(variant).padded_length;
    const Expr& key = target().node.as<Sort>()->key;
    ShaderWriter shader(target(), width);
    shader.define(
        {{"PADDED_LENGTH", length}, {"ENTRIES", entries(length)}, {"Key", std::string(register_type(key.type()))}});
    return shader.finish("kernels/sort/sort.glsl", write_ends(shader, "key", key, "source", DataType::kInt32));
  }

 private:
  // Of a workgroup: enough that each thread has a pair to compare.
  int entries(int length) const { return std::max(length, 2 * threads()); }
};

}  // namespace

std::unique_ptr<Kernel> make_sort_kernel(const Target& target) { return std::make_unique<SortKernel>(target); }

}  // namespace pumice::kernels
