// A compiled graph at one set of sizes and strides, ready to be recorded into the application's command buffers.
#pragma once

#include "engine/graph/compiled_graph.h"
#include "runtime/execution/external_run.h"

namespace pumice::engine {

// How a tensor lies in the application's buffer.
struct TensorLayout {
  std::vector<int64_t> shape;    // Of an output, it follows from the inputs'.
  std::vector<int64_t> strides;  // In bytes. Empty if the tensor is dense. An output may have more than its rank.
  int64_t offset = 0;            // In bytes, from where the buffer is bound.
};

// Immutable, and thread-safe.
class GraphPlan {
 public:
  // Compiles what is missing. Rejects a graph that would have to read a value back to the host.
  GraphPlan(std::shared_ptr<CompiledGraph> graph, std::span<const TensorLayout> inputs,
            std::span<const TensorLayout> outputs);

  int64_t temporary_bytes() const;
  const std::vector<int64_t>& output_shape(size_t output) const { return output_shapes_.at(output); }
  size_t output_count() const { return output_shapes_.size(); }

  // Part of a buffer of the application's.
  struct Binding {
    VkBuffer_T* buffer = nullptr;
    int64_t offset = 0;
    int64_t bytes = 0;
  };
  // The plan must live until the run has finished.
  runtime::ExternalRun record(VkCommandBuffer_T* commands, std::span<const Binding> inputs,
                              std::span<const Binding> outputs, const Binding& temporary) const;

  // Rejects a run that met a bad index. If a value did not fit fp16, it widens the graph for the plans that are made
  // afterwards, and returns why.
  std::optional<std::string> check(const runtime::ExternalRun& run) const;

 private:
  std::shared_ptr<CompiledGraph> graph_;
  std::vector<std::vector<int64_t>> output_shapes_;
  Executable* executable_ = nullptr;
  Executable::Match match_;
  std::vector<int64_t> input_bytes_;  // Of the graph's own inputs, from where each is bound to its last element.
};

}  // namespace pumice::engine
