// The C API of include/pumice/graph.h.
#include <fmt/ranges.h>

#include <algorithm>

#include "api/errors.h"
#include "engine/graph/graph_plan.h"
#include "ops/model_builder.h"
#include "pumice/graph.h"
#include "runtime/memory/spilled_constant.h"
#include "vulkan/fork.h"

using namespace pumice;
using api::catch_to_status;
using api::given;

struct PumiceGraph {
  ops::ModelBuilder builder;
};

struct PumiceExecutable {
  std::shared_ptr<engine::CompiledGraph> graph;
};

struct PumicePlan {
  std::shared_ptr<const engine::GraphPlan> plan;
};

struct PumiceRecording {
  std::shared_ptr<const engine::GraphPlan> plan;
  runtime::ExternalRun run;
};

namespace {

static_assert(PUMICE_OMITTED == ops::ModelBuilder::kOmitted);

template <typename T>
std::span<T> array_of(T* elements, size_t count, const char* name) {
  return {count == 0 ? elements : given(elements, name), count};
}

ir::DataType type_of(PumiceType number) {
  const auto type = ir::from_onnx_type(number);
  if (!type) reject("Pumice has no type with the number {}", number);
  return *type;
}

std::vector<int64_t> sizes_of(const PumiceShape& shape) {
  if (shape.rank < 0 || shape.rank > PUMICE_MAX_RANK)
    reject("a rank is {}, and must be from 0 to {}", shape.rank, PUMICE_MAX_RANK);
  std::vector<int64_t> sizes(shape.sizes, shape.sizes + shape.rank);
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(std::max<int64_t>(size, 1));
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }) || count > 0x1p48)
    reject("the shape {} has a negative size, or more than 2^48 elements", sizes);
  return sizes;
}

PumiceShape shape_of(std::span<const int64_t> sizes) {
  if (sizes.size() > PUMICE_MAX_RANK)
    fail(Fault::kUnsupported, "the shape {} has more than {} axes", sizes, PUMICE_MAX_RANK);
  PumiceShape shape{static_cast<int32_t>(sizes.size())};
  std::ranges::copy(sizes, shape.sizes);
  return shape;
}

template <typename T>
std::vector<T> values_of(const PumiceAttribute& attribute) {
  const auto values = array_of(static_cast<const T*>(attribute.values), attribute.count, "an attribute's values");
  return {values.begin(), values.end()};
}

template <typename T>
T only_value(const PumiceAttribute& attribute) {
  if (attribute.count != 1)
    reject("the attribute {} is of a kind that has one value, and has {}", attribute.name, attribute.count);
  return values_of<T>(attribute)[0];
}

ops::Attribute attribute_of(const PumiceAttribute& attribute, const ops::ModelBuilder& builder) {
  switch (attribute.kind) {
    case PUMICE_INT: return only_value<int64_t>(attribute);
    case PUMICE_FLOAT: return only_value<float>(attribute);
    case PUMICE_STRING: return given(only_value<const char*>(attribute), "a string");
    case PUMICE_TENSOR: return builder.constant(only_value<PumiceValue>(attribute));
    case PUMICE_BRANCH: return builder.branch(values_of<PumiceValue>(attribute));
    case PUMICE_INTS: return values_of<int64_t>(attribute);
    case PUMICE_FLOATS: return values_of<float>(attribute);
    case PUMICE_STRINGS: {
      std::vector<std::string> texts;
      for (const char* text : values_of<const char*>(attribute)) texts.emplace_back(given(text, "a string"));
      return texts;
    }
  }
  reject("the attribute {} is of no known kind", attribute.name);
}

ops::Node node_of(const PumiceNode& source, const ops::ModelBuilder& builder) {
  const std::string op = given(source.op, "op");
  const size_t dot = op.rfind('.');
  ops::Node node{
      .name = source.name != nullptr ? source.name : "",
      .domain = dot == std::string::npos || op.starts_with("ai.onnx.") ? "" : op.substr(0, dot),
      .op = op.starts_with("ai.onnx.") ? op.substr(std::string_view("ai.onnx.").size()) : op.substr(dot + 1)};
  for (const PumiceAttribute& attribute : array_of(source.attributes, source.attribute_count, "attributes")) {
    const char* name = given(attribute.name, "an attribute's name");
    if (!node.attributes.emplace(name, attribute_of(attribute, builder)).second)
      reject("{} is given the attribute {} twice", op, name);
  }
  return node;
}

// An output's rank is not known yet, so it has all the strides that there is room for.
engine::TensorLayout layout_of(const PumiceLayout& layout, std::vector<int64_t> shape, size_t rank) {
  return {std::move(shape), {layout.strides, layout.strides + (layout.has_strides != 0 ? rank : 0)}, layout.offset};
}

engine::GraphPlan::Binding binding_of(const PumiceBinding& binding) {
  return {binding.buffer, static_cast<int64_t>(binding.offset), static_cast<int64_t>(binding.size)};
}

std::vector<engine::GraphPlan::Binding> bindings_of(std::span<const PumiceBinding> bindings) {
  std::vector<engine::GraphPlan::Binding> all(bindings.size());
  std::ranges::transform(bindings, all.begin(), binding_of);
  return all;
}

// A forked child has no driver to give anything back to.
void release(const auto* object) {
  if (!vulkan::is_forked()) delete object;
}

}  // namespace

PumiceResult PumiceCreateGraph(int32_t opset, PumiceGraph** graph) {
  return catch_to_status([&] {
    PumiceGraph*& result = *given(graph, "graph");
    result = new PumiceGraph{ops::ModelBuilder(opset)};
  });
}

void PumiceReleaseGraph(PumiceGraph* graph) { delete graph; }

PumiceResult PumiceAddInput(PumiceGraph* graph, PumiceType type, const PumiceShape* shape, const char* const* names,
                            PumiceValue* value) {
  return catch_to_status([&] {
    PumiceValue& result = *given(value, "value");
    const std::vector<int64_t> sizes = sizes_of(*given(shape, "shape"));
    std::vector<std::string> free_names(sizes.size());
    for (size_t axis = 0; names != nullptr && axis < sizes.size(); ++axis)
      free_names[axis] = names[axis] != nullptr ? names[axis] : "";
    result = given(graph, "graph")->builder.add_input(type_of(type), sizes, free_names);
  });
}

PumiceResult PumiceAddConstant(PumiceGraph* graph, PumiceType type, const PumiceShape* shape, const void* data,
                               size_t bytes, PumiceValue* value) {
  return catch_to_status([&] {
    PumiceValue& result = *given(value, "value");
    const std::vector<int64_t> sizes = sizes_of(*given(shape, "shape"));
    const ir::DataType element = type_of(type);
    if (std::cmp_not_equal(bytes, byte_count(element, sizes)))
      reject("a constant {}{} has {} bytes, and is given {}", name_of(element), sizes, byte_count(element, sizes),
             bytes);
    const auto constant = std::make_shared<const ir::Constant>(
        element, sizes, array_of(static_cast<const std::byte*>(data), bytes, "data"), ir::Constant::Bytes::kBorrow);
    runtime::spill(*constant);
    result = given(graph, "graph")->builder.add_constant(constant);
  });
}

PumiceResult PumiceAddNode(PumiceGraph* graph, const PumiceNode* node, PumiceValue* outputs, size_t output_count) {
  return catch_to_status([&] {
    ops::ModelBuilder& builder = given(graph, "graph")->builder;
    const std::span<PumiceValue> results = array_of(outputs, output_count, "outputs");
    const auto inputs = array_of(given(node, "node")->inputs, given(node, "node")->input_count, "inputs");
    PumiceValue next = builder.add_node(node_of(*node, builder), inputs, output_count);
    for (PumiceValue& result : results) result = next++;
  });
}

PumiceResult PumiceDescribeValue(const PumiceGraph* graph, PumiceValue value, PumiceValueInfo* info) {
  return catch_to_status([&] {
    const auto description = given(graph, "graph")->builder.describe(value);
    if (!description)
      fail(Fault::kUnsupported, "the shape of value {} depends on data, so only a run can tell it", value);
    PumiceValueInfo result{to_onnx_type(description->type), shape_of(description->sizes)};
    for (int axis = 0; axis < result.shape.rank; ++axis)
      result.free_axes |= description->is_free[axis] ? 1U << axis : 0;
    *given(info, "info") = result;
  });
}

PumiceResult PumiceCompile(const PumiceGraph* graph, const PumiceValue* outputs, size_t output_count,
                           const PumiceOption* options, size_t option_count, PumiceExecutable** executable) {
  return catch_to_status([&] {
    PumiceExecutable*& result = *given(executable, "executable");
    if (output_count == 0) reject("a graph needs an output");
    std::vector<engine::Setting> settings;
    for (const auto& [name, value] : array_of(options, option_count, "options"))
      settings.push_back({given(name, "an option's name"), given(value, "an option's value")});
    auto finished = given(graph, "graph")->builder.finish(array_of(outputs, output_count, "outputs"));
    result = new PumiceExecutable{
        std::make_shared<engine::CompiledGraph>(std::move(finished), engine::parse_options(settings))};
  });
}

void PumiceReleaseExecutable(PumiceExecutable* executable) { release(executable); }

PumiceResult PumiceRun(PumiceExecutable* executable, const PumiceArray* inputs, size_t input_count,
                       PumiceArray* outputs, size_t output_count) {
  return catch_to_status([&] {
    engine::CompiledGraph& graph = *given(executable, "executable")->graph;
    const std::span<PumiceArray> results = array_of(outputs, output_count, "outputs");
    if (results.size() != graph.model().outputs.size())
      reject("the graph has {} outputs, and is given {}", graph.model().outputs.size(), results.size());
    std::vector<std::vector<int64_t>> shapes;
    std::vector<std::span<const std::byte>> sources;
    for (const PumiceArray& input : array_of(inputs, input_count, "inputs")) {
      shapes.push_back(sizes_of(input.shape));
      sources.push_back(array_of(static_cast<const std::byte*>(input.data), input.bytes, "an input's data"));
    }
    graph.run(shapes, sources, [&](size_t i, std::span<const int64_t> shape, int64_t bytes) {
      results[i].shape = shape_of(shape);
      if (std::cmp_less(results[i].bytes, bytes))
        reject("output {} has {} bytes, and its shape {} needs {}", i, results[i].bytes, shape, bytes);
      return array_of(static_cast<std::byte*>(results[i].data), bytes, "an output's data").data();
    });
  });
}

PumiceResult PumiceCreatePlan(PumiceExecutable* executable, const PumiceLayout* inputs, size_t input_count,
                              const PumiceLayout* outputs, size_t output_count, PumicePlan** plan) {
  return catch_to_status([&] {
    PumicePlan*& result = *given(plan, "plan");
    const auto& graph = given(executable, "executable")->graph;
    std::vector<engine::TensorLayout> sources;
    for (const PumiceLayout& input : array_of(inputs, input_count, "inputs")) {
      const std::vector<int64_t> shape = sizes_of(input.shape);
      sources.push_back(layout_of(input, shape, shape.size()));
    }
    std::vector<engine::TensorLayout> results(outputs != nullptr ? output_count : graph->model().outputs.size());
    for (size_t i = 0; outputs != nullptr && i < output_count; ++i)
      results[i] = layout_of(outputs[i], {}, PUMICE_MAX_RANK);
    result = new PumicePlan{std::make_shared<const engine::GraphPlan>(graph, sources, results)};
  });
}

void PumiceReleasePlan(PumicePlan* plan) { release(plan); }

PumiceResult PumiceGetOutputShape(const PumicePlan* plan, size_t output, PumiceShape* shape) {
  return catch_to_status([&] {
    const engine::GraphPlan& own = *given(plan, "plan")->plan;
    if (output >= own.output_count()) reject("the graph has no output {}", output);
    *given(shape, "shape") = shape_of(own.output_shape(output));
  });
}

PumiceResult PumiceGetTemporaryBytes(const PumicePlan* plan, VkDeviceSize* bytes) {
  return catch_to_status([&] { *given(bytes, "bytes") = given(plan, "plan")->plan->temporary_bytes(); });
}

PumiceResult PumiceRecord(PumicePlan* plan, VkCommandBuffer commands, const PumiceBinding* inputs, size_t input_count,
                          const PumiceBinding* outputs, size_t output_count, const PumiceBinding* temporary,
                          PumiceRecording** recording) {
  return catch_to_status([&] {
    PumiceRecording*& result = *given(recording, "recording");
    const auto& own = given(plan, "plan")->plan;
    result = new PumiceRecording{
        own, own->record(given(commands, "commands"), bindings_of(array_of(inputs, input_count, "inputs")),
                         bindings_of(array_of(outputs, output_count, "outputs")),
                         binding_of(*given(temporary, "temporary")))};
  });
}

PumiceResult PumiceCheckRecording(const PumiceRecording* recording) {
  std::optional<std::string> overflow;
  const PumiceResult result =
      catch_to_status([&] { overflow = given(recording, "recording")->plan->check(recording->run); });
  return overflow ? api::report(PUMICE_OVERFLOW, *overflow) : result;
}

void PumiceReleaseRecording(PumiceRecording* recording) { release(recording); }
