// One node of a program, with the shaders that have been compiled for it so far.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/options.h"
#include "kernels/kernel.h"
#include "runtime/gpu.h"

namespace pumice::runtime {

class Launch;

struct ShaderVariant {
  const Launch* launch = nullptr;  // Lives as long as its program.
  std::string name;
  std::vector<kernels::Parameter> parameters;
  bool spills_parameters = false;
  std::shared_ptr<const vulkan::Pipeline> pipeline;
};

// Thread-safe.
class Launch {
 public:
  Launch(const kernels::Target& target, int level)
      : node_(target.node), inputs_(target.node.inputs()), kernel_(make_kernel(target)), level_(level) {}

  const ir::Node& node() const { return node_; }
  const std::vector<ir::TensorId>& inputs() const { return inputs_; }
  const kernels::Kernel& kernel() const { return *kernel_; }
  int level() const { return level_; }
  const char* primitive() const;

  // Null if `compile` has not been called for this variant.
  std::shared_ptr<const ShaderVariant> find(const kernels::Dispatch& dispatch, kernels::IndexWidth width) const;
  std::shared_ptr<const ShaderVariant> compile(const kernels::Dispatch& dispatch, kernels::IndexWidth width, Gpu& gpu,
                                               const Options& options) const;

 private:
  const ir::Node& node_;
  std::vector<ir::TensorId> inputs_;
  std::unique_ptr<kernels::Kernel> kernel_;
  int level_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string, kernels::IndexWidth>, std::shared_ptr<const ShaderVariant>> variants_;
};

}  // namespace pumice::runtime
