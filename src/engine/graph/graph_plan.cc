#include "engine/graph/graph_plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "base/error.h"
#include "ops/lower.h"
#include "runtime/execution/range_checks.h"

namespace pumice::engine {
namespace {

using program::kTensorAlignment;

constexpr int64_t kMaxBytes = int64_t{1} << 38;
// A stride up to this is that of a pixel or a channel, which does not change with an image's size.
constexpr int64_t kLongestFixedStride = 64;

std::vector<int64_t> dense_strides(std::span<const int64_t> shape, int64_t element_bytes) {
  std::vector<int64_t> strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), element_bytes, std::multiplies());
  return strides;
}

bool is_dense(const TensorLayout& layout, ir::DataType type) {
  return layout.offset == 0 &&
         (layout.strides.empty() || layout.strides == dense_strides(layout.shape, byte_size(type)));
}

// In elements.
std::vector<int64_t> strides_of(const TensorLayout& layout, ir::DataType type) {
  std::vector<int64_t> strides = layout.strides.empty() ? dense_strides(layout.shape, byte_size(type)) : layout.strides;
  for (int64_t& stride : strides) stride /= byte_size(type);
  return strides;
}

// The elements from the start of its binding to the end of its last one.
int64_t span_of(const TensorLayout& layout, ir::DataType type) {
  if (std::ranges::count(layout.shape, 0) != 0) return 0;
  const std::vector<int64_t> strides = strides_of(layout, type);
  int64_t last = layout.offset / byte_size(type);
  for (size_t axis = 0; axis < strides.size(); ++axis) last += (layout.shape[axis] - 1) * strides[axis];
  return last + 1;
}

void check_layout(const TensorLayout& layout, ir::DataType type, const std::string& what) {
  if (layout.offset == 0 && layout.strides.empty()) return;
  if (bit_size(type) < 8) reject("{} is {}, which can have no strides and no offset", what, name_of(type));
  if (!layout.strides.empty() && layout.strides.size() != layout.shape.size())
    reject("{} has the shape {}, and is given {} strides", what, layout.shape, layout.strides.size());
  auto reach = static_cast<double>(layout.offset);
  for (size_t axis = 0; axis < layout.strides.size(); ++axis)
    reach += static_cast<double>(layout.strides[axis]) * static_cast<double>(std::max<int64_t>(layout.shape[axis], 1));
  const auto is_bad = [&](int64_t bytes) { return bytes < 0 || bytes % byte_size(type) != 0; };
  if (is_bad(layout.offset) || std::ranges::any_of(layout.strides, is_bad) || reach > static_cast<double>(kMaxBytes)) {
    reject(
        "{} has the strides {} and the offset {}. Those must be multiples of {} bytes, not negative, and span at most "
        "256 GiB",
        what, layout.strides, layout.offset, byte_size(type));
  }
}

// Each axis must step over all of those inside it.
void check_elements_differ(const TensorLayout& layout, ir::DataType type, const std::string& what) {
  if (std::ranges::count(layout.shape, 0) != 0) return;
  const std::vector<int64_t> strides = strides_of(layout, type);
  std::vector<int> axes = ir::iota(strides.size());
  std::ranges::sort(axes, {}, [&](int axis) { return strides[axis]; });
  int64_t covered = 1;
  for (const int axis : axes) {
    if (layout.shape[axis] > 1 && strides[axis] < covered)
      reject("{} has the shape {} and the strides {}, so its elements would overlap", what, layout.shape,
             layout.strides);
    covered += (layout.shape[axis] - 1) * strides[axis];
  }
}

ops::StridedForm form_of(const TensorLayout& layout, ir::DataType type) {
  ops::StridedForm form{.offset = layout.offset / byte_size(type)};
  for (const int64_t stride : strides_of(layout, type)) {
    const bool is_fixed = stride * byte_size(type) <= kLongestFixedStride;
    form.fixed_strides.push_back(is_fixed ? stride : 0);
    form.stride_units.push_back(is_fixed ? 1 : std::gcd(stride, kTensorAlignment));
  }
  return form;
}

struct OutputFacts {
  ir::DataType type{};
  std::vector<int64_t> shape;
  bool is_on_host = false;
};

// Lowers the model as it was built, in which no output is flat yet.
std::vector<OutputFacts> outputs_for_recording(ops::Model model, std::vector<std::vector<int64_t>> shapes) {
  constexpr std::string_view kWhy = "and a recorded graph cannot read a value back. PumiceRun can run it";
  if (ops::add_rng_state_input(model)) shapes.emplace_back(ops::kRngStateShape.begin(), ops::kRngStateShape.end());
  const ops::Lowered lowered =
      ops::lower(ops::first_stage(std::move(model)), shapes, [&](size_t input) -> std::vector<std::byte> {
        fail(Fault::kUnsupported, "it needs input {} on the host, {}", input, kWhy);
      });
  if (lowered.next_stage)
    fail(Fault::kUnsupported, "{} needs a result on the host, {}", describe(*lowered.next_stage->nodes.front()), kWhy);

  std::vector<OutputFacts> outputs;
  for (const ops::Result& result : lowered.interface.results) {
    if (const auto* host = std::get_if<ops::HostTensor>(&result)) {
      outputs.push_back({host->type, host->shape, true});
      continue;
    }
    const ir::Tensor& tensor = lowered.graph.tensors[std::get<ir::TensorId>(result)];
    outputs.push_back({tensor.type});
    for (const ir::Dim& size : tensor.shape) outputs.back().shape.push_back(lowered.symbols.value_of(size));
  }
  return outputs;
}

}  // namespace

GraphPlan::GraphPlan(std::shared_ptr<CompiledGraph> graph, std::span<const TensorLayout> inputs,
                     std::span<const TensorLayout> outputs)
    : graph_(std::move(graph)) {
  if (!graph_->session().gpu().device().is_external())
    reject("a graph is recorded on a device that the application has attached, and this one was compiled without");
  const ops::Model& model = graph_->model();
  std::vector<std::vector<int64_t>> shapes;
  for (const TensorLayout& input : inputs) shapes.push_back(input.shape);
  graph_->check_shapes(shapes);
  if (outputs.size() != model.outputs.size())
    reject("the graph has {} outputs, and is given {}", model.outputs.size(), outputs.size());

  CompiledGraph::Forms forms;
  std::vector<ir::DataType> types;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::DataType type = types.emplace_back(model.inputs[i].type);
    check_layout(inputs[i], type, fmt::format("input {}", i));
    const bool is_plain = is_dense(inputs[i], type);
    forms.push_back(is_plain ? std::nullopt : std::optional(form_of(inputs[i], type)));
    input_bytes_.push_back(is_plain ? byte_count(type, inputs[i].shape) : span_of(inputs[i], type) * byte_size(type));
  }

  std::vector<TensorLayout> layouts(inputs.begin(), inputs.end());
  for (size_t i = 0; const OutputFacts& output : outputs_for_recording(model, shapes)) {
    TensorLayout& layout = layouts.emplace_back(outputs[i]);
    const std::string what = fmt::format("output {}", i++);
    layout.shape = output_shapes_.emplace_back(output.shape);
    layout.strides.resize(std::min(layout.strides.size(), layout.shape.size()));
    check_layout(layout, output.type, what);
    check_elements_differ(layout, output.type, what);
    // What the host could work out by itself needs a dispatch all the same.
    const bool is_plain = is_dense(layout, output.type) && !output.is_on_host;
    forms.push_back(is_plain ? std::nullopt : std::optional(form_of(layout, output.type)));
    types.push_back(output.type);
  }

  program::RunFacts facts{.shapes = shapes};
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (!forms[i]) continue;
    if (i < inputs.size()) facts.shapes[i] = {span_of(layouts[i], types[i])};
    facts.shapes.push_back(ops::extents_shape(*forms[i], layouts[i].shape, strides_of(layouts[i], types[i])));
  }
  executable_ = &graph_->for_recording(forms);
  match_ = executable_->compile_for(std::move(facts));
}

int64_t GraphPlan::temporary_bytes() const { return runtime::ExternalRun::temporary_bytes(match_.instance->loaded); }

runtime::ExternalRun GraphPlan::record(VkCommandBuffer_T* commands, std::span<const Binding> inputs,
                                       std::span<const Binding> outputs, const Binding& temporary) const {
  if (inputs.size() != input_bytes_.size() || outputs.size() != output_count()) {
    reject("the graph has {} inputs and {} outputs, and is given {} and {}", input_bytes_.size(), output_count(),
           inputs.size(), outputs.size());
  }
  runtime::SessionMemory& memory = graph_->session().memory();
  vulkan::Device& device = memory.gpu().device();
  std::deque<vulkan::Buffer> buffers;
  const auto bind = [&](const Binding& binding, int64_t bytes, const auto& name) -> vulkan::Region {
    if (bytes == 0) return {};
    if (binding.buffer == nullptr) reject("{} has no buffer", name());
    if (binding.offset < 0 || binding.offset > kMaxBytes || binding.bytes < bytes)
      reject("{} needs {} bytes, and is given {} at offset {}", name(), bytes, binding.bytes, binding.offset);
    const vulkan::Region region{&buffers.emplace_back(device, binding.buffer, binding.offset + bytes), binding.offset,
                                bytes};
    if (region.address() % kTensorAlignment != 0)
      reject("{} must be bound at a multiple of {} bytes", name(), kTensorAlignment);
    return region;
  };

  const LiveProgram& live = *match_.program;
  const runtime::LoadedPlan& loaded = match_.instance->loaded;
  std::vector<vulkan::Region> sources(live.program().inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    sources[i] = bind(inputs[i], input_bytes_[i], [=] { return fmt::format("input {}", i); });
  std::vector<vulkan::Region> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int64_t bytes = byte_count(live.program().results[i].type, loaded.results[i].shape);
    results.push_back(bind(outputs[i], bytes, [=] { return fmt::format("output {}", i); }));
  }
  const vulkan::Region all = bind(temporary, temporary_bytes(), [] { return "the temporary memory"; });

  vulkan::CommandBuffer recorder(device, commands);
  const auto state = executable_->next_rng_state();
  const auto rng_state = state ? std::as_bytes(std::span(&*state, 1)) : std::span<const std::byte>();
  return {recorder, live.loaded(), loaded, sources, rng_state, results, all, memory.profile(), graph_->reports()};
}

std::optional<std::string> GraphPlan::check(const runtime::ExternalRun& run) const {
  try {
    run.check();
    return std::nullopt;
  } catch (const runtime::DoesNotFitHalf& failure) {
    executable_->widen(*match_.program, failure);
    if (failure.findings.empty()) return "an infinity may have hidden a value that does not fit fp16";
    return fmt::format("{}: {}", failure.findings[0].first.node, failure.findings[0].second);
  }
}

}  // namespace pumice::engine
