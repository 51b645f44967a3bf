// Turns a fused node into a shader and a grid.
//
// Tiles, vector widths and the width of indices depend on the sizes, but are not guards: a kernel chooses them anew for
// each set of sizes, from a few variants whose shaders are written on demand.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hardware/device_profile.h"
#include "ir/evaluate.h"
#include "ir/graph.h"
#include "kernels/shader.h"
#include "kernels/variant.h"

namespace pumice::kernels {

// What a kernel is made from. All of it outlives the kernel.
struct Target {
  const ir::Graph& graph;
  const ir::Node& node;
  const DeviceProfile& profile;

  const Architecture& architecture() const { return *profile.architecture; }
};

enum class IndexWidth : uint8_t { k32, k64 };

// What a variant needs at one set of sizes.
struct Dispatch {
  Variant variant;
  int64_t groups = 0;  // Workgroups.
  int64_t scratch_bytes = 0;
  int64_t counters = 0;
};

// What a fitted cost model makes of a variant.
struct Cost {
  std::string_view model;                                   // Names the table of rates.
  double estimate = 0;                                      // Roughly microseconds.
  std::vector<std::pair<std::string_view, double>> counts;  // What each rate is multiplied by.
};

// Thread-safe. Its answers depend only on its Target, so it can be made again from the node.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // The variant that should be fastest. Takes microseconds.
  virtual Variant choose(ir::Evaluator& sizes) const = 0;
  // What `choose` would give at other sizes near these, for compiling ahead. May repeat itself.
  virtual std::vector<Variant> neighbours(ir::Evaluator& /*sizes*/) const { return {}; }
  // Every variant that gives the right result at these sizes, for testing and timing. The most promising come first.
  virtual std::vector<Variant> variants(ir::Evaluator& sizes) const { return {choose(sizes)}; }

  // Each takes a variant that one of these functions gave.
  // The best of those that need clearly fewer registers, for when the driver finds that `variant` spills.
  virtual std::optional<Variant> smaller(const Variant& /*variant*/, ir::Evaluator& /*sizes*/) const { return {}; }
  virtual Dispatch dispatch(const Variant& variant, ir::Evaluator& sizes) const = 0;
  virtual Shader write(const Variant& variant, IndexWidth width) const = 0;
  // For people. No two variants of a kernel have the same.
  virtual std::string label(const Variant& variant) const = 0;
  // For fitting the rates of an architecture. Nothing unless a fitted model chooses the variant.
  virtual std::optional<Cost> cost(const Variant& /*variant*/, ir::Evaluator& /*sizes*/) const { return {}; }

  Dispatch plan(ir::Evaluator& sizes) const { return dispatch(choose(sizes), sizes); }
};

std::unique_ptr<Kernel> make_kernel(const Target& target);

}  // namespace pumice::kernels
