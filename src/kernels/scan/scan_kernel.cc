// The kernel for Scan.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/codegen/code_writer.h"
#include "kernels/codegen/glsl_types.h"
#include "kernels/codegen/row_kernel.h"
#include "kernels/families.h"

namespace pumice::kernels {

using namespace ir;

namespace {

class ScanKernel : public RowKernel {
 public:
  using RowKernel::RowKernel;

  Variant choose(Evaluator& sizes) const override {
    return ScanVariant{static_cast<int>(std::min<int64_t>(padded_length(sizes), threads()))};
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    return {variant, groups(sizes, threads() / std::get<ScanVariant>(variant).row_threads)};
  }

  std::string label(const Variant& variant) const override {
    return fmt::format("scan row_threads={}", std::get<ScanVariant>(variant).row_threads);
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    const auto& [combine, element] = *target().node.as<Scan>();
    const DataType type = element.type();
    ShaderWriter shader(target(), width);
    shader.define({{"ROW_THREADS", std::get<ScanVariant>(variant).row_threads},
                   {"Sum", std::string(register_type(type))},
                   {"IDENTITY", shader.value(identity_of(combine, type))}});
    Holes holes = write_ends(shader, "sum", element, "sum", type);
    holes["combine"] = operation(combine, type, type, Components{"a", "b"});
    return shader.finish("kernels/scan/scan.glsl", holes);
  }
};

}  // namespace

std::unique_ptr<Kernel> make_scan_kernel(const Target& target) { return std::make_unique<ScanKernel>(target); }

}  // namespace pumice::kernels
