// A plan as people and tools want to see it: what each dispatch does, and where each tensor lies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "program/program.h"

namespace pumice::program {

struct Report {
  // What a report has only on request.
  struct Detail {
    size_t variants = 0;   // For each dispatch, at most so many of the variants that could take its place.
    bool sources = false;  // The GLSL of every variant, and the dispatches that compute weights.
  };

  // As kernels::Cost.
  struct Cost {
    std::string_view model;
    double estimate = 0;
    std::vector<std::pair<std::string_view, double>> counts;
  };

  struct Variant {
    std::string label;
    std::string_view family;  // Of kernels: "map", "gemm" and so on.
    int64_t workgroups = 0;
    int64_t scratch_bytes = 0;
    int64_t counters = 0;
    std::optional<Cost> cost;  // Only if variants are listed, and a fitted model chooses among them.
    std::string source;
    int subgroup_size = 0;               // Only beside the source.
    std::optional<double> microseconds;  // If it was timed.
  };

  struct Dispatch {
    NodeId node = 0;
    std::vector<std::string> origins;  // The ONNX nodes that it computes.
    std::string_view primitive;
    std::string_view operands;  // The type that it multiplies. Empty unless it is a product.
    bool uses_matrix_units = false;
    int64_t register_spills = 0;  // In the driver's own unit. 0 also where it does not say.
    int level = 0;
    std::vector<int64_t> kept;  // The sizes of its loops.
    std::vector<int64_t> reduced;
    int64_t flops = 0;  // Of matrix products only.
    int64_t bytes = 0;  // That it reads and writes, each counted once.
    std::string tuning_key;
    Variant chosen;
    std::vector<Variant> variants;  // The most promising first.
  };

  struct Intermediate {
    size_t producer = 0;  // Among the dispatches.
    std::vector<int64_t> shape;
    ir::DataType storage{};
    int64_t offset = 0;  // In the arena.
    int64_t bytes = 0;
    int first_level = 0;
    int last_level = 0;
  };

  Detail detail;
  std::vector<std::vector<int64_t>> input_shapes;
  std::vector<std::string> guards;
  std::vector<std::string> pins;
  std::vector<Dispatch> dispatches;  // One for each of the plan's.
  std::vector<Dispatch> weight_dispatches;
  std::vector<Intermediate> intermediates;
  std::vector<ir::KeptWide> kept_wide;
  int64_t arena_bytes = 0;
  int64_t weight_bytes = 0;
};

}  // namespace pumice::program
