// Turns a fused node into dispatches.
//
// Tile, vector width and index width depend on the sizes, but are not guards: a kernel chooses them each time new
// sizes are recorded, from a few variants whose shaders are written on demand.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/device_profile.h"
#include "ir/evaluate.h"
#include "ir/graph.h"
#include "kernels/shader.h"

namespace pumice::kernels {

// What a kernel is made from. All of it outlives the kernel.
struct Target {
  const ir::Graph& graph;
  const ir::Node& node;
  const DeviceProfile& profile;
};

enum class IndexWidth : uint8_t { k32, k64 };

struct Dispatch {
  std::string variant;  // Names the choices that the shader depends on.
  std::function<Shader(IndexWidth)> write_shader;
  int64_t groups = 0;
  int64_t scratch_bytes = 0;
  int64_t counters = 0;
};

// Evaluates extents as if the free ones were so many times larger.
struct Scaled {
  ir::Evaluator* sizes = nullptr;
  double factor = 1;

  int64_t operator()(const ir::Dim& extent) const;
};
std::vector<Scaled> nearby(ir::Evaluator& sizes);

class Kernel {
 public:
  virtual ~Kernel() = default;
  // Takes microseconds. Any number of threads may call it.
  virtual Dispatch plan(ir::Evaluator& sizes) const = 0;
  // What `plan` would choose at other sizes near these, for compiling ahead. Only the shaders mean anything.
  virtual std::vector<Dispatch> neighbours(ir::Evaluator& /*sizes*/) const { return {}; }
  // The dispatches that `plan` chooses among, for measuring how well it chooses.
  virtual std::vector<Dispatch> alternatives(ir::Evaluator& sizes) const { return {plan(sizes)}; }
};

std::unique_ptr<Kernel> make_kernel(const Target& target);

std::unique_ptr<Kernel> make_map_kernel(const Target& target);
std::unique_ptr<Kernel> make_reduce_kernel(const Target& target);
std::unique_ptr<Kernel> make_contract_kernel(const Target& target);
std::unique_ptr<Kernel> make_attention_kernel(const Target& target);
std::unique_ptr<Kernel> make_scan_kernel(const Target& target);
std::unique_ptr<Kernel> make_sort_kernel(const Target& target);

// The elements in 16 bytes of a tensor's storage, but from 4 to 8.
int vector_width(const ir::Tensor& tensor);

}  // namespace pumice::kernels
