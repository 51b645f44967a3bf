#include "ep/execution/gpu_partition.h"

#include <mutex>
#include <utility>

#include "base/error.h"
#include "ep/allocator.h"
#include "ep/ort_tensor.h"
#include "runtime/execution/cancellation.h"
#include "runtime/temporary.h"

namespace pumice::ep {

GpuPartition::GpuPartition(SessionState& state, ImportedPartition partition)
    : PartitionKernel(state, partition),
      is_in_body_(partition.is_in_body),
      input_ids_(state.readers.add_partition(partition.model.inputs, is_in_body_)),
      executable_(state.session, std::move(partition.model), {.half_precision = partition.half_precision}) {
  for (const auto& sizes : state.compile_for) executable_.compile_for(sizes);
}

OrtStatus* GpuPartition::compute(OrtKernelContext* context) noexcept {
  SessionState& shared = state();
  // In ORT's parallel mode, this is not the thread that began the run, so it has not been charged to the session yet.
  auto outer_payer = charge_this_thread_to(shared.session);
  OrtStatus* status = catch_to_status([&] {
    shared.session->gpu().device().require_usable();
    const std::shared_ptr<Run> current = shared.runs.current();
    const runtime::CancellationScope cancellation(current ? current->terminate : nullptr);
    if (!shared.readers.has_several_partitions()) return run(context, nullptr);
    if (!current) {
      SavedInputs alone(shared.session->memory(), shared.readers, std::nullopt);
      return run(context, &alone);
    }

    const std::scoped_lock lock(current->mutex);
    if (!current->saved) current->saved.emplace(shared.session->memory(), shared.readers, current->start);
    run(context, &*current->saved);
  });
  charge_this_thread_to(std::move(outer_payer));
  return status;
}

void GpuPartition::run(OrtKernelContext* context, SavedInputs* saved) {
  runtime::SessionMemory& memory = state().session->memory();
  runtime::TensorHeap& heap = memory.gpu().heap();
  // The device's copies of the tensors that are in host memory. They cost no submission of their own, since an upload
  // only stages its bytes, and a run reads back the outputs that the host fetched last time.
  std::vector<runtime::Temporary> copies;
  std::vector<runtime::TensorHeap::Download> downloads;

  std::vector<runtime::Argument> arguments(input_count());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const OrtValue* tensor = input(context, i);
    const std::span<const int64_t> shape = header_of(tensor).shape;
    arguments[i].shape.assign(shape.begin(), shape.end());
    runtime::Handle& data = arguments[i].data;
    if (is_on_host(tensor)) {
      const std::span<const std::byte> bytes = host_bytes_of(tensor);
      data = copies.emplace_back(memory, std::ssize(bytes)).handle();
      heap.upload(data, bytes);
    } else {
      data = handle_of(tensor);
    }
    if (saved) data = saved->read(input_ids_[i], is_in_body_, data, static_cast<int64_t>(byte_size_of(tensor)));
  }

  const auto allocate = [&](size_t index, ir::DataType type, std::span<const int64_t> shape) {
    OrtValue* output = allocate_output(context, index, shape);
    // Only a compiled model that was tampered with can disagree.
    if (data_type_of(header_of(output).type) != type)
      reject("an output is {}, which its node does not declare", name_of(type));
    if (is_on_host(output)) {
      const std::span<std::byte> bytes = writable_host_bytes_of(output);
      downloads.push_back({bytes, copies.emplace_back(memory, std::ssize(bytes)).handle()});
      return downloads.back().from;
    }
    const runtime::Handle data = handle_of(output);
    if (saved) {
      saved->before_write(type, data, static_cast<int64_t>(byte_size_of(output)));
    }
    return data;
  };
  executable_.run(arguments, allocate, trace_point());
  if (!downloads.empty()) heap.download(downloads);
}

}  // namespace pumice::ep
