#include "engine/graph/compiled_graph.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "engine/device_choice.h"
#include "engine/session_setup.h"
#include "ops/support.h"
#include "runtime/temporary.h"

namespace pumice::engine {
namespace {

constexpr ExecutableSettings kWhenAsked{.compiles_only_when_asked = true};
constexpr int64_t kMaxIdleReportBytes = 1 << 20;

std::shared_ptr<Session> open_session(const ProviderOptions& given) {
  const std::vector<vulkan::Adapter>& adapters = vulkan::adapters();
  if (adapters.empty()) throw Error(Fault::kDevice, vulkan::why_no_adapter());
  const auto gpu = runtime::Gpu::shared(choose_device(given.device, adapters));
  check_capabilities(given.session, gpu->profile());
  Options options = given.session;
  options.compile_ahead = compiles_ahead(*gpu);
  options.tuning = read_tuning(tuning_file_of(*gpu, gpu->profile(), options));
  const auto session = std::make_shared<Session>(gpu, gpu->profile(), options);
  session->memory().finish_opening();
  return session;
}

}  // namespace

CompiledGraph::CompiledGraph(ops::ModelBuilder::Finished graph, const ProviderOptions& options)
    : model_(std::move(graph.model)),
      session_(open_session(options)),
      reports_(
          [&device = session_->gpu().device()](int64_t bytes) {
            return std::make_shared<const vulkan::Buffer>(device, bytes, vulkan::Memory::kHost, "report");
          },
          kMaxIdleReportBytes) {
  for (size_t i = 0; i < model_.nodes.size(); ++i) {
    if (const auto reason = ops::reason_to_decline(model_.nodes[i], graph.types[i], session_->target().profile))
      fail(Fault::kUnsupported, "{}: {}", describe(model_.nodes[i]), *reason);
  }
}

void CompiledGraph::check_shapes(std::span<const std::vector<int64_t>> shapes) const {
  if (shapes.size() != model_.inputs.size())
    reject("the graph has {} inputs, and is given {}", model_.inputs.size(), shapes.size());
  std::map<std::string, int64_t> free_sizes;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const std::vector<ops::DeclaredAxis>& declared = model_.inputs[i].shape.value();
    if (shapes[i].size() != declared.size())
      reject("input {} has the shape {}, and must have rank {}", i, shapes[i], declared.size());
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const auto* name = std::get_if<std::string>(&declared[axis]);
      const int64_t wanted =
          name ? free_sizes.emplace(*name, shapes[i][axis]).first->second : std::get<int64_t>(declared[axis]);
      if (shapes[i][axis] != wanted)
        reject("input {} has the shape {}, and its axis {} must be {}", i, shapes[i], axis, wanted);
    }
  }
}

void CompiledGraph::run(std::span<const std::vector<int64_t>> shapes,
                        std::span<const std::span<const std::byte>> inputs, const HostAllocator& place_output) {
  check_shapes(shapes);
  runtime::SessionMemory& memory = session_->memory();
  runtime::TensorHeap& heap = memory.gpu().heap();
  memory.gpu().device().require_usable();
  std::vector<runtime::Temporary> tensors;
  std::vector<runtime::Argument> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t bytes = byte_count(model_.inputs[i].type, shapes[i]);
    if (std::ssize(inputs[i]) < bytes)
      reject("input {} has {} bytes, and its shape {} needs {}", i, inputs[i].size(), shapes[i], bytes);
    arguments.push_back({shapes[i], tensors.emplace_back(memory, bytes).handle()});
    heap.upload(arguments.back().data, inputs[i].first(bytes));
  }

  std::vector<runtime::TensorHeap::Download> downloads;
  for_running().run(arguments, [&](size_t output, ir::DataType type, std::span<const int64_t> shape) {
    const int64_t bytes = byte_count(type, shape);
    std::byte* to = place_output(output, shape, bytes);
    downloads.push_back({{to, static_cast<size_t>(bytes)}, tensors.emplace_back(memory, bytes).handle()});
    return downloads.back().from;
  });
  heap.download(downloads);
}

Executable& CompiledGraph::for_running() {
  const std::scoped_lock lock(mutex_);
  if (!running_) running_ = std::make_unique<Executable>(session_, model_, kWhenAsked);
  return *running_;
}

Executable& CompiledGraph::for_recording(const Forms& forms) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Executable>& executable = recording_[forms];
  if (executable) return *executable;
  ops::Model model = model_;
  const size_t inputs = model.inputs.size();
  for (size_t i = 0; i < forms.size(); ++i) {
    if (forms[i] && i < inputs) ops::read_strided(model, i, *forms[i]);
    if (forms[i] && i >= inputs) ops::write_strided(model, i - inputs, *forms[i]);
  }
  executable = std::make_unique<Executable>(session_, std::move(model), kWhenAsked);
  return *executable;
}

}  // namespace pumice::engine
