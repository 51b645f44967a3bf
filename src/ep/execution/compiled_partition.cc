#include "ep/execution/compiled_partition.h"

#include <mutex>
#include <utility>

#include "base/error.h"
#include "ep/allocator.h"
#include "ep/ort_tensor.h"
#include "ops/call.h"
#include "runtime/execution/cancellation.h"
#include "runtime/memory/temporary.h"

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

CompiledPartition::CompiledPartition(SessionState& state, ImportedPartition partition)
    : state_(state),
      input_slots_(std::move(partition.input_slots)),
      output_slots_(std::move(partition.output_slots)),
      is_in_body_(partition.is_in_body),
      input_ids_(state.readers.add_partition(partition.model.inputs, is_in_body_)),
      number_(state.journal ? state.journal->add_partition(describe(partition.model)) : 0),
      executable_(state.session, std::move(partition.model)) {}

OrtStatus* CompiledPartition::compute(OrtKernelContext* context) noexcept {
  if (state_.journal) runtime::Journal::listen(state_.journal, number_);
  // In ORT's parallel mode, this is not the thread that began the run.
  auto outer_payer = charge_this_thread_to(state_.session);
  OrtStatus* status = catch_to_status([&] {
    state_.session->gpu().device().require_usable();
    const std::shared_ptr<Run> current = state_.runs.current();
    const runtime::CancellationScope cancellation(current ? current->terminate : nullptr);
    if (!state_.readers.has_several_partitions()) return run(context, nullptr);
    if (!current) {
      SavedInputs alone(*state_.session, state_.readers, std::nullopt);
      return run(context, &alone);
    }

    const std::scoped_lock lock(current->mutex);
    if (!current->saved) current->saved.emplace(*state_.session, state_.readers, current->start);
    run(context, &*current->saved);
  });
  charge_this_thread_to(std::move(outer_payer));
  if (state_.journal) runtime::Journal::listen(nullptr);
  return status;
}

void CompiledPartition::run(OrtKernelContext* context, SavedInputs* saved) {
  runtime::Session& session = *state_.session;
  runtime::TensorHeap& heap = session.gpu().heap();
  // The device's copies of the tensors that are in host memory. They cost no submission of their own, since an upload
  // only stages its bytes, and a run reads back what the host fetched last time.
  std::vector<runtime::Temporary> copies;
  std::vector<runtime::TensorHeap::Download> downloads;

  std::vector<runtime::Argument> arguments(input_slots_.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto* input = get<const OrtValue*>(api().KernelContext_GetInput, context, input_slots_[i]);
    if (input == nullptr) reject("an input of the model is missing");
    const std::span<const int64_t> shape = header_of(input).shape;
    arguments[i].shape.assign(shape.begin(), shape.end());
    runtime::Handle& data = arguments[i].data;
    if (is_on_host(input)) {
      const std::span<const std::byte> bytes = host_bytes_of(input);
      data = copies.emplace_back(session, std::ssize(bytes)).handle();
      heap.upload(data, bytes);
    } else {
      data = handle_of(input);
    }
    if (saved) data = saved->read(input_ids_[i], is_in_body_, data, static_cast<int64_t>(byte_size_of(input)));
  }

  executable_.run(arguments, [&](size_t index, std::span<const int64_t> shape) {
    auto* output =
        get<OrtValue*>(api().KernelContext_GetOutput, context, output_slots_[index], shape.data(), shape.size());
    ensure(output != nullptr, "ONNX Runtime gives a partition its outputs");
    if (is_on_host(output)) {
      const std::span<std::byte> bytes = writable_host_bytes_of(output);
      downloads.push_back({bytes, copies.emplace_back(session, std::ssize(bytes)).handle()});
      return downloads.back().from;
    }
    const runtime::Handle data = handle_of(output);
    if (saved) {
      saved->before_write(*data_type_of(header_of(output).type), data, static_cast<int64_t>(byte_size_of(output)));
    }
    return data;
  });
  if (!downloads.empty()) heap.download(downloads);
}

}  // namespace pumice::ep
