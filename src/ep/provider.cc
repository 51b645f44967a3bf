#include "ep/provider.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ep/allocator.h"
#include "ep/claim.h"
#include "ep/execution/fused_node.h"
#include "ep/execution/if_kernel.h"
#include "ep/import/import_model.h"
#include "ep/ort_graph.h"
#include "ep/trace/kernel_profiler.h"
#include "hardware/restrictions.h"

namespace pumice::ep {
namespace {

// As `catch_to_status`, but also adds the time to the session's opening time in `trace`, which may be null.
OrtStatus* timed(engine::Trace* trace, const auto& work) noexcept {
  return catch_to_status([&] {
    const auto start = engine::Trace::Clock::now();
    work();
    if (trace != nullptr) trace->add_opening_time(engine::Trace::Clock::now() - start);
  });
}

std::shared_ptr<engine::Session> session_for(const Provider::Setup& setup, const OrtLogger& logger) {
  if (!setup.gpu) return nullptr;
  const auto warn = [&logger](const std::string& warning) { log(logger, ORT_LOGGING_LEVEL_WARNING, warning.c_str()); };
  return std::make_shared<engine::Session>(setup.gpu, setup.profile, setup.options, warn);
}

// In a .ort model, ORT goes on feeding a body every value that it once read from the graph around it, and fails if such
// a value has no reader left. So a partition in such a body must keep those constants as its inputs.
bool can_drop_constants(const OrtGraph* graph, std::span<const OrtNode* const> nodes) {
  const auto is_outer_constant = [](const OrtValueInfo* value) {
    return is_constant(value) && is_from_outer_scope(value);
  };
  return !is_ort_format(graph) || std::ranges::none_of(nodes, [&](const OrtNode* node) {
    return std::ranges::any_of(all_inputs_of(node), is_outer_constant);
  });
}

}  // namespace

Owned<OrtKernelRegistry> Provider::make_kernel_registry() {
  Owned<OrtKernelRegistry> registry(get<OrtKernelRegistry*>(ep_api().CreateKernelRegistry));
  register_if_kernel(registry.get());
  register_host_kernels(registry.get(), [](void* owner, const OrtKernelInfo* info, OrtKernelImpl** kernel) {
    enter(static_cast<const Host*>(owner));
    return catch_to_status([&] {
      auto& provider = *static_cast<Provider*>(const_cast<OrtEp*>(get<const OrtEp*>(ep_api().KernelInfo_GetEp, info)));
      *kernel = provider.host_kernels_.create(provider.state_, info);
    });
  });
  return registry;
}

Provider::Provider(Setup setup, const OrtSessionOptions* session_options, const OrtKernelRegistry* kernels,
                   const OrtLogger& logger, const OrtLogger& process_logger)
    : NewerEp{},
      state_{.profile = setup.profile,
             .options = setup.options,
             .session = session_for(setup, logger),
             .report = FallbackReport(logger),
             .trace = std::move(setup.trace),
             .compile_for = std::move(setup.compile_for)},
      shared_initializers_(session_options),
      context_(std::move(setup.context)),
      adapter_(setup.adapter),
      memory_(setup.memory),
      zeroes_tensors_(setup.zeroes_tensors),
      kernels_(kernels),
      process_logger_(&process_logger) {
  if (context_.writes && state_.session) state_.session->memory().shader_archive().start_collecting();

  ort_version_supported = host_asks_for_memory_device() ? kMemoryDeviceApiVersion
                          : host_can_profile()          ? kProfilingApiVersion
                                                        : kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    auto& provider = entered<Provider>(self);
    return timed(provider.state_.trace.get(), [&] { provider.get_capability(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode** context_nodes) noexcept {
    auto& provider = entered<Provider>(self);
    return timed(provider.state_.trace.get(),
                 [&] { provider.compile(graphs, fused_nodes, {results, count}, context_nodes); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    if (vulkan::is_forked()) return;
    for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete &entered<FusedNode>(node);
  };
  CreateAllocator = [](OrtEp* self, const OrtMemoryInfo* memory, OrtAllocator** result) noexcept {
    return catch_to_status([&] { *result = entered<Provider>(self).make_allocator(memory); });
  };
  GetDefaultMemoryDevice = [](const OrtEp* self, const OrtMemoryDevice** device) noexcept -> OrtStatus* {
    const OrtMemoryInfo* memory = entered<const Provider>(self).memory_;
    *device = memory != nullptr ? ep_api().MemoryInfo_GetMemoryDevice(memory) : nullptr;
    return nullptr;
  };
  CreateProfiler = [](OrtEp* self, OrtEpProfilerImpl** result) noexcept {
    entered<Provider>(self);
    return catch_to_status([&] { *result = std::make_unique<KernelProfiler>().release(); });
  };
  GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** registry) noexcept {
    return catch_to_status([&] { *registry = entered<Provider>(self).kernels_; });
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* run_options) noexcept {
    auto& provider = entered<Provider>(self);
    return catch_to_status([&] {
      // Usually a partition has published the report. If the model has none, this may be the first sure moment.
      provider.state_.report.publish();
      provider.state_.runs.begin(run_options);
      charge_this_thread_to(provider.state_.session);
    });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) noexcept {
    auto& provider = entered<Provider>(self);
    charge_this_thread_to({});
    return catch_to_status([&] { provider.state_.runs.end(); });
  };
}

// A session that was given several devices gets an allocator for each, and uses one.
OrtAllocator* Provider::make_allocator(const OrtMemoryInfo* memory) const {
  if (memory_id_of(memory) != memory_id_of(memory_))
    return std::make_unique<Allocator>(memory, *process_logger_).release();
  return std::make_unique<Allocator>(memory, *process_logger_, state_.session, adapter_, zeroes_tensors_).release();
}

void Provider::get_capability(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  // A compiled model keeps some nodes as they are, for the session that opens it to claim: those in bodies, which ORT
  // cannot store compiled, and those in float64, which another GPU may lack.
  if (context_.writes && parent_of(graph) != nullptr) return;
  const DeviceProfile profile = context_.writes ? restricted(state_.profile, "no_float64") : state_.profile;
  const auto [partitions, single_nodes, displaced] = claim(graph, profile, shared_initializers_, host_kernels_);
  for (const OrtNode* node : displaced) state_.report.add_displaced(node);
  for (const OrtNode* node : single_nodes) check(ep_api().EpGraphSupportInfo_AddSingleNode(support, node));
  for (const std::vector<const OrtNode*>& nodes : partitions) {
    const OrtNodeFusionOptions fusion{
        .ort_version_supported = kApiVersion,
        .drop_constant_initializers = !is_own_context(nodes[0]) && can_drop_constants(graph, nodes)};
    check(ep_api().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
    has_partitions_ = true;
  }

  if (context_.writes) initializers_for_bodies_ = initializers_for_bodies(graph, partitions);
  // A compiled model may be opened in either precision.
  if ((state_.options.half_precision || context_.writes) && !partitions.empty()) later_uses_ = find_later_uses(graph);
  is_in_body_ = parent_of(graph) != nullptr;
  if (is_in_body_) return;
  for (const OrtValueInfo* input : inputs_of(graph)) {
    state_.readers.add_model_input(*model_inputs_.emplace(name_of(input)).first);
  }
  state_.report.update(graph, state_.profile);
  if (state_.trace) state_.trace->set_declined(state_.report.declined());
  // Otherwise the first partition publishes it.
  if (!has_partitions_ && !state_.report.may_change()) state_.report.publish();
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** fused_nodes, std::span<OrtNodeComputeInfo*> results,
                       OrtNode** context_nodes) {
  std::vector<std::unique_ptr<FusedNode>> nodes(results.size());
  std::vector<Owned<OrtNode>> contexts(results.size());
  runtime::ShaderArchive* archive = state_.session ? &state_.session->memory().shader_archive() : nullptr;
  for (size_t i = 0; i < nodes.size(); ++i) {
    LoadedContext source;
    const bool is_compiled = is_own_context(nodes_of(graphs[i]).front());
    if (is_compiled) {
      if (context_.writes) reject("the model is compiled already");
      source = read_context(graphs[i], fused_nodes[i], context_, model_inputs_, state_.profile);
      if (archive) archive->add(std::move(source.shaders));
    } else {
      source.partition = import_model(graphs[i], fused_nodes[i], model_inputs_, later_uses_, shared_initializers_);
    }
    source.partition.is_in_body = is_in_body_;
    engine::CompiledModel stored;
    if (context_.writes) stored = {source.partition.model, types_in(graphs[i]), state_.options.half_precision};
    nodes[i] = std::make_unique<FusedNode>(state_, std::move(source.partition));
    if (!context_.writes) continue;
    if (archive) stored.shaders = archive->take_collected();
    contexts[i] = write_context(graphs[i], fused_nodes[i], stored, context_, contexts_written_++,
                                std::exchange(initializers_for_bodies_, {}));
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    results[i] = nodes[i].release();
    if (contexts[i]) context_nodes[i] = contexts[i].release();
  }
  // ORT uploads the initializers that it keeps, between now and making the kernels.
  charge_this_thread_to(state_.session);
}

}  // namespace pumice::ep
