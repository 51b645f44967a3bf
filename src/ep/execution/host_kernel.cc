#include "ep/execution/host_kernel.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.h"
#include "ep/execution/partition_kernel.h"
#include "ep/import/import_model.h"
#include "ep/import/import_node.h"
#include "ep/ort_graph.h"
#include "ep/ort_tensor.h"
#include "ops/registry.h"

namespace pumice::ep {
namespace {

// A kernel's definition gives the memory of each input and output, and every session copies all the definitions.
constexpr size_t kMaxInputs = 16;
constexpr size_t kMaxOutputs = 8;

class HostKernel : public OrtKernelImpl, public Hosted {
 public:
  HostKernel(SessionState& state, ImportedPartition partition)
      : OrtKernelImpl{}, partition_(PartitionKernel::make(state, std::move(partition))) {
    ort_version_supported = kApiVersion;
    Compute = [](OrtKernelImpl* self, OrtKernelContext* context) noexcept {
      return entered<HostKernel>(self).partition_->compute(context);
    };
    Release = [](OrtKernelImpl* self) noexcept {
      if (!vulkan::is_forked()) delete &entered<HostKernel>(self);
    };
  }

 private:
  std::unique_ptr<PartitionKernel> partition_;
};

// Calls a function that first tells the size of a string, with its final zero, and then copies it.
template <typename Function, typename... Args>
std::string get_string(Function function, Args... args) {
  auto size = get<size_t>(function, args..., nullptr);
  std::string text(size, '\0');
  check(function(args..., text.data(), &size));
  text.pop_back();
  return text;
}

std::vector<std::string> key_of(const ops::Node& node) {
  std::vector<std::string> key{node.op, node.name};
  key.insert(key.end(), node.outputs.begin(), node.outputs.end());
  return key;
}

std::vector<std::string> key_of(const OrtKernelInfo* info) {
  ops::Node node{.name = get_string(api().KernelInfo_GetNodeName, info),
                 .op = get_string(api().KernelInfo_GetOperatorType, info)};
  for (size_t i = 0; i < get<size_t>(api().KernelInfo_GetOutputCount, info); ++i) {
    node.outputs.push_back(get_string(api().KernelInfo_GetOutputName, info, i));
  }
  return key_of(node);
}

// Adds the node's input at `slot` to its model, as a constant or as an input.
void import_input(const OrtKernelInfo* info, size_t slot, const std::string& name, ImportedPartition& partition) {
  ops::Model& model = partition.model;
  if (model.constants.contains(name) || std::ranges::count(model.inputs, name, &ops::Input::name) != 0) return;
  int is_constant = 0;
  const auto* value = get<const OrtValue*>(api().KernelInfoGetConstantInput_tensor, info, slot, &is_constant);
  if (is_constant != 0 && is_on_host(value)) {
    model.constants[name] = import_tensor(value, ir::Constant::Bytes::kBorrow);
    return;
  }
  const Owned<OrtTypeInfo> type(get<OrtTypeInfo*>(api().KernelInfo_GetInputTypeInfo, info, slot));
  const auto* tensor = get<const OrtTensorTypeAndShapeInfo*>(api().CastTypeInfoToTensorInfo, type.get());
  const auto element = data_type_of(get<ONNXTensorElementDataType>(api().GetTensorElementType, tensor));
  model.inputs.push_back({name, element.value(), declared_shape(tensor)});
  partition.input_slots.push_back(slot);
}

}  // namespace

void register_host_kernels(OrtKernelRegistry* registry, OrtKernelCreateFunc create) {
  for (const ops::Operator* op : ops::all_operators()) {
    if (op->name == "If") continue;  // ORT runs a body only through its own kernels.
    const Owned<OrtKernelDefBuilder> builder(get<OrtKernelDefBuilder*>(ep_api().CreateKernelDefBuilder));
    check(ep_api().KernelDefBuilder_SetOperatorType(builder.get(), std::string(op->name).c_str()));
    check(ep_api().KernelDefBuilder_SetDomain(builder.get(), std::string(op->domain).c_str()));
    check(ep_api().KernelDefBuilder_SetSinceVersion(builder.get(), 1, ops::kNewestOpset));
    check(ep_api().KernelDefBuilder_SetExecutionProvider(builder.get(), kProviderName));
    for (size_t i = 0; i < kMaxInputs; ++i) {
      check(ep_api().KernelDefBuilder_SetInputMemType(builder.get(), i, OrtMemTypeCPUInput));
    }
    for (size_t i = 0; i < kMaxOutputs; ++i) {
      check(ep_api().KernelDefBuilder_SetOutputMemType(builder.get(), i, OrtMemTypeCPUOutput));
    }
    const Owned<OrtKernelDef> definition(get<OrtKernelDef*>(ep_api().KernelDefBuilder_Build, builder.get()));
    check(ep_api().KernelRegistry_AddKernel(registry, definition.get(), create, const_cast<Host*>(current_host())));
  }
}

bool HostKernels::add(const OrtNode* source, bool is_in_body) {
  const ops::Node node = import_node(source);
  if (!bodies_of(source).empty() || node.inputs.size() > kMaxInputs || node.outputs.size() > kMaxOutputs ||
      node.version < 1 || node.version > ops::kNewestOpset) {
    return false;
  }
  // Two bodies may use the same names, and then only equal nodes can be told apart.
  const ops::Node& known = entries_.try_emplace(key_of(node), node, is_in_body).first->second.node;
  return known.domain == node.domain && known.inputs == node.inputs && known.attributes == node.attributes;
}

OrtKernelImpl* HostKernels::create(SessionState& state, const OrtKernelInfo* info) const {
  const auto found = entries_.find(key_of(info));
  ensure(found != entries_.end(), "ONNX Runtime asks only for the kernels of claimed nodes");
  const auto& [node, is_in_body] = found->second;

  ImportedPartition partition{.model = {.nodes = {node}}, .is_in_body = is_in_body};
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    if (!node.inputs[slot].empty()) import_input(info, slot, node.inputs[slot], partition);
  }
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
    if (node.outputs[slot].empty()) continue;
    partition.model.outputs.push_back(node.outputs[slot]);
    partition.output_slots.push_back(slot);
  }
  return std::make_unique<HostKernel>(state, std::move(partition)).release();
}

}  // namespace pumice::ep
