#include "ep/fused_node.h"

#include <utility>
#include <vector>

#include "base/error.h"
#include "ep/ort_tensor.h"
#include "ops/call.h"
#include "runtime/cancellation.h"
#include "runtime/temporary.h"

namespace pumice::ep {
namespace {

runtime::Journal::Partition describe(const ops::Model& model) {
  runtime::Journal::Partition partition{.outputs = model.outputs};
  for (const ops::Input& input : model.inputs) partition.inputs.push_back(input.name);
  for (const ops::Node& node : model.nodes)
    partition.nodes.push_back({node.domain, node.op, node.name, ops::describe(node)});
  return partition;
}

}  // namespace

FusedNode::FusedNode(const std::shared_ptr<runtime::Session>& session, ops::Model model, FallbackReport& report,
                     const Runs& runs, std::shared_ptr<runtime::Journal> journal)
    : OrtNodeComputeInfo{},
      input_count_(model.inputs.size()),
      session_(session.get()),
      journal_(std::move(journal)),
      number_(journal_ ? journal_->add_partition(describe(model)) : 0),
      executable_(session, std::move(model)),
      report_(&report),
      runs_(&runs) {
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) {
    *state = nullptr;
    // ORT makes kernels after it has finished partitioning, and has uploaded the initializers that it keeps.
    return guarded([&] {
      static_cast<FusedNode*>(self)->report_->publish();
      static_cast<FusedNode*>(self)->session_->finish_opening();
    });
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    auto& node = *static_cast<FusedNode*>(self);
    if (node.journal_) runtime::Journal::listen(node.journal_, node.number_);
    OrtStatus* status = guarded([&] { node.compute(context); });
    if (node.journal_) runtime::Journal::listen(nullptr);
    return status;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void FusedNode::compute(OrtKernelContext* context) {
  session_->gpu().device().require_usable();
  const std::shared_ptr<Run> run = runs_->current();
  const runtime::CancellationScope cancellation(run ? run->terminate : nullptr);

  // What a node on the CPU produces reaches a partition in host memory. Its device copy costs no submission of its own,
  // since an upload only stages its bytes.
  std::vector<runtime::Temporary> copies;
  const auto upload = [&](std::span<const std::byte> bytes) {
    const runtime::Handle copy = copies.emplace_back(*session_, std::ssize(bytes)).handle();
    session_->gpu().heap().upload(copy, bytes);
    return copy;
  };

  std::vector<runtime::Argument> arguments(input_count_);
  for (size_t i = 0; i < input_count_; ++i) {
    const auto* input = get<const OrtValue*>(api().KernelContext_GetInput, context, i);
    if (input == nullptr) reject("an input of the model is missing");
    const std::span<const int64_t> shape = header_of(input).shape;
    arguments[i].shape.assign(shape.begin(), shape.end());
    arguments[i].data = is_on_host(input) ? upload(host_bytes_of(input)) : handle_of(input);
  }

  executable_.run(arguments, [context](size_t index, std::span<const int64_t> shape) {
    const auto* output = get<OrtValue*>(api().KernelContext_GetOutput, context, index, shape.data(), shape.size());
    ensure(output != nullptr && !is_on_host(output), "ONNX Runtime puts a partition's outputs on its device");
    return handle_of(output);
  });
}

}  // namespace pumice::ep
