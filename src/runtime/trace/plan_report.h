// A plan as people want to see it: what each dispatch does, and where each tensor lies.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/plan.h"

namespace pumice::runtime {

struct Work {
  std::vector<int64_t> kept;  // The sizes of its loops.
  std::vector<int64_t> reduced;
  int64_t flops = 0;  // Of matrix products only.
  int64_t bytes = 0;  // That it reads and writes, each counted once.
};

Work work_of(const ir::Graph& graph, const CompiledNode& launch, ir::Evaluator& sizes);

struct PlanReport {
  struct Dispatch {
    std::vector<std::string> nodes;
    std::string primitive;
    std::string variant;
    std::string_view operands;  // As CompiledNode::operand_type.
    bool uses_matrix_units = false;
    int level = 0;
    int64_t groups = 0;
    Work work;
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

  std::vector<Dispatch> dispatches;  // One for each step.
  std::vector<Intermediate> intermediates;
  std::vector<ir::KeptWide> kept_wide;
  int64_t arena_bytes = 0;
  int64_t weight_bytes = 0;
};

PlanReport report_of(const Plan& plan, const ir::Graph& graph, ir::Evaluator& sizes);

}  // namespace pumice::runtime
