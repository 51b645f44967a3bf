// A graph of the C API, on its device. It runs on the host's arrays, and is what a GraphPlan is made from.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "engine/executable.h"
#include "engine/provider_options.h"
#include "ops/model_builder.h"
#include "ops/tensor/strided.h"
#include "runtime/memory/buffer_pool.h"

namespace pumice::engine {

// Thread-safe.
class CompiledGraph {
 public:
  CompiledGraph(ops::ModelBuilder::Finished graph, const ProviderOptions& options);

  const ops::Model& model() const { return model_; }
  Session& session() { return *session_; }
  runtime::BufferPool& reports() { return reports_; }

  // Rejects shapes that the inputs were not declared to have.
  void check_shapes(std::span<const std::vector<int64_t>> shapes) const;

  // Gives the host's memory for an output, which must have room for `bytes`.
  using HostAllocator = std::function<std::byte*(size_t output, std::span<const int64_t> shape, int64_t bytes)>;
  void run(std::span<const std::vector<int64_t>> shapes, std::span<const std::span<const std::byte>> inputs,
           const HostAllocator& place_output);

  // For each input and then each output: nothing if it is dense and aligned.
  using Forms = std::vector<std::optional<ops::StridedForm>>;
  // The model for recording tensors of these forms. All of them share their weights.
  Executable& for_recording(const Forms& forms);

 private:
  Executable& for_running();

  ops::Model model_;
  std::shared_ptr<Session> session_;
  runtime::BufferPool reports_;  // Host memory, for what recorded runs report.

  std::mutex mutex_;
  // Runs have their own, since their programs may read inputs on the host, which a recording cannot.
  std::unique_ptr<Executable> running_;
  std::map<Forms, std::unique_ptr<Executable>> recording_;
};

}  // namespace pumice::engine
