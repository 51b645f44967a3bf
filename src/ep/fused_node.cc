#include "ep/fused_node.h"

#include <utility>
#include <vector>

#include "base/error.h"
#include "ep/ort_tensor.h"
#include "ops/call.h"

namespace pumice::ep {
namespace {

using runtime::Handle;

// What a node on the CPU produces reaches a partition in host memory. This holds its device copies for one run. They
// cost no submission of their own, since an upload only stages its bytes.
class HostInputs {
 public:
  explicit HostInputs(runtime::TensorHeap& heap) : heap_(&heap) {}
  HostInputs(const HostInputs&) = delete;
  HostInputs& operator=(const HostInputs&) = delete;
  ~HostInputs() {
    for (const Handle handle : handles_) {
      if (handle != runtime::kNoHandle) heap_->free(handle);
    }
  }

  Handle upload(std::span<const std::byte> bytes) {
    Handle& handle = handles_.emplace_back();
    handle = heap_->allocate(std::ssize(bytes));
    heap_->upload(handle, bytes);
    return handle;
  }

 private:
  runtime::TensorHeap* heap_;
  std::vector<Handle> handles_;
};

runtime::Journal::Partition describe(const ops::Model& model) {
  runtime::Journal::Partition partition{.outputs = model.outputs};
  for (const ops::Input& input : model.inputs) partition.inputs.push_back(input.name);
  for (const ops::Node& node : model.nodes)
    partition.nodes.push_back({node.domain, node.op, node.name, ops::describe(node)});
  return partition;
}

}  // namespace

FusedNode::FusedNode(const std::shared_ptr<runtime::Session>& session, ops::Model model, FallbackReport& report)
    : OrtNodeComputeInfo{},
      input_count_(model.inputs.size()),
      journal_(&session->journal()),
      number_(journal_->is_on() ? journal_->add_partition(describe(model)) : 0),
      executable_(session, std::move(model)),
      heap_(&session->gpu().heap()),
      report_(&report) {
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) {
    *state = nullptr;
    // ORT makes kernels after it has finished partitioning.
    return guarded([&] { static_cast<FusedNode*>(self)->report_->publish(); });
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<FusedNode*>(self)->compute(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void FusedNode::compute(OrtKernelContext* context) {
  if (journal_->is_on()) runtime::Journal::enter(number_);
  HostInputs host_inputs(*heap_);
  std::vector<runtime::Argument> arguments(input_count_);
  for (size_t i = 0; i < input_count_; ++i) {
    const auto* input = get<const OrtValue*>(api().KernelContext_GetInput, context, i);
    if (input == nullptr) reject("an input of the model is missing");
    const std::span<const int64_t> shape = header_of(input).shape;
    arguments[i].shape.assign(shape.begin(), shape.end());
    arguments[i].data = is_on_host(input) ? host_inputs.upload(host_bytes_of(input)) : handle_of(input);
  }

  executable_.run(arguments, [context](size_t index, std::span<const int64_t> shape) {
    const auto* output = get<OrtValue*>(api().KernelContext_GetOutput, context, index, shape.data(), shape.size());
    ensure(output != nullptr && !is_on_host(output), "ONNX Runtime puts a partition's outputs on its device");
    return handle_of(output);
  });
}

}  // namespace pumice::ep
