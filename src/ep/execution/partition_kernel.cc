#include "ep/execution/partition_kernel.h"

#include <utility>

#include "base/error.h"
#include "engine/dry_run.h"
#include "ep/execution/gpu_partition.h"
#include "ep/ort_tensor.h"
#include "ep/trace/kernel_profiler.h"

namespace pumice::ep {
namespace {

engine::Trace::Partition describe(const ops::Model& model) {
  engine::Trace::Partition partition{.outputs = model.outputs};
  for (const ops::Input& input : model.inputs) partition.inputs.push_back(input.name);
  for (const ops::Node& node : model.nodes)
    partition.nodes.push_back({node.domain, node.op, node.name, ops::describe(node)});
  return partition;
}

// The virtual device has no memory of its own, so all its tensors are on the host.
class VirtualPartition : public PartitionKernel {
 public:
  VirtualPartition(SessionState& state, ImportedPartition partition)
      : PartitionKernel(state, partition), dry_run_({state.profile, state.options}, std::move(partition.model)) {}

  OrtStatus* compute(OrtKernelContext* context) noexcept override {
    return catch_to_status([&] {
      std::vector<engine::DryRun::Input> inputs;
      for (size_t i = 0; i < input_count(); ++i) {
        const OrtValue* tensor = input(context, i);
        const std::span<const int64_t> shape = header_of(tensor).shape;
        inputs.push_back({{shape.begin(), shape.end()}, host_bytes_of(tensor)});
      }
      const auto allocate = [&](size_t index, std::span<const int64_t> shape) {
        return writable_host_bytes_of(allocate_output(context, index, shape));
      };
      dry_run_.run(inputs, allocate, trace_point());
    });
  }

 private:
  engine::DryRun dry_run_;
};

}  // namespace

std::unique_ptr<PartitionKernel> PartitionKernel::make(SessionState& state, ImportedPartition partition) {
  if (!state.session) return std::make_unique<VirtualPartition>(state, std::move(partition));
  return std::make_unique<GpuPartition>(state, std::move(partition));
}

PartitionKernel::PartitionKernel(SessionState& state, const ImportedPartition& partition)
    : state_(state),
      input_slots_(partition.input_slots),
      output_slots_(partition.output_slots),
      number_(state.trace ? state.trace->add_partition(describe(partition.model)) : 0) {}

engine::TracePoint PartitionKernel::trace_point() const {
  return {state_.trace ? state_.trace.get() : KernelProfiler::trace_of_this_thread(), number_};
}

const OrtValue* PartitionKernel::input(OrtKernelContext* context, size_t index) const {
  const auto* tensor = get<const OrtValue*>(api().KernelContext_GetInput, context, input_slots_[index]);
  if (tensor == nullptr) reject("an input of the model is missing");
  return tensor;
}

OrtValue* PartitionKernel::allocate_output(OrtKernelContext* context, size_t index,
                                           std::span<const int64_t> shape) const {
  auto* tensor =
      get<OrtValue*>(api().KernelContext_GetOutput, context, output_slots_[index], shape.data(), shape.size());
  ensure(tensor != nullptr, "ONNX Runtime gives a partition its outputs");
  return tensor;
}

}  // namespace pumice::ep
