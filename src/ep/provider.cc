#include "ep/provider.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ep/allocator.h"
#include "ep/claim.h"
#include "ep/execution/fused_node.h"
#include "ep/execution/if_kernel.h"
#include "ep/import/import_model.h"
#include "ep/ort_graph.h"
#include "ep/trace/kernel_profiler.h"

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
  register_host_kernels(registry.get(), [](void*, const OrtKernelInfo* info, OrtKernelImpl** kernel) {
    return catch_to_status([&] {
      auto& provider = *static_cast<Provider*>(const_cast<OrtEp*>(get<const OrtEp*>(ep_api().KernelInfo_GetEp, info)));
      *kernel = provider.host_kernels_.create(provider.state_, info);
    });
  });
  return registry;
}

Provider::Provider(Setup setup, const OrtSessionOptions* session_options, const OrtKernelRegistry* kernels,
                   const OrtLogger& logger, const OrtLogger& process_logger)
    : ProfilingEp{},
      state_{.profile = setup.profile,
             .options = setup.options,
             .session = session_for(setup, logger),
             .report = FallbackReport(logger),
             .trace = std::move(setup.trace)},
      shared_initializers_(session_options),
      kernels_(kernels),
      process_logger_(&process_logger) {
  ort_version_supported = host_can_profile() ? kProfilingApiVersion : kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return timed(provider.state_.trace.get(), [&] { provider.get_capability(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode**) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return timed(provider.state_.trace.get(), [&] { provider.compile(graphs, fused_nodes, {results, count}); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    if (vulkan::is_forked()) return;
    for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
  };
  CreateAllocator = [](OrtEp* self, const OrtMemoryInfo* memory, OrtAllocator** result) noexcept {
    const auto& provider = *static_cast<Provider*>(self);
    return catch_to_status([&] {
      *result = std::make_unique<Allocator>(memory, *provider.process_logger_, provider.state_.session).release();
    });
  };
  CreateProfiler = [](OrtEp*, OrtEpProfilerImpl** result) noexcept {
    return catch_to_status([&] { *result = std::make_unique<KernelProfiler>().release(); });
  };
  GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** registry) noexcept {
    return catch_to_status([&] { *registry = static_cast<Provider*>(self)->kernels_; });
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* run_options) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return catch_to_status([&] {
      // Usually a partition has published the report. If the model has none, this may be the first sure moment.
      provider.state_.report.publish();
      provider.state_.runs.begin(run_options);
      charge_this_thread_to(provider.state_.session);
    });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) noexcept {
    charge_this_thread_to({});
    return catch_to_status([&] { static_cast<Provider*>(self)->state_.runs.end(); });
  };
}

void Provider::get_capability(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  const DeviceProfile& profile = state_.profile;
  const auto [partitions, single_nodes, displaced] = claim(graph, profile, shared_initializers_, host_kernels_);
  for (const OrtNode* node : displaced) state_.report.add_displaced(node);
  for (const OrtNode* node : single_nodes) check(ep_api().EpGraphSupportInfo_AddSingleNode(support, node));
  for (const std::vector<const OrtNode*>& nodes : partitions) {
    const OrtNodeFusionOptions fusion{.ort_version_supported = kApiVersion,
                                      .drop_constant_initializers = can_drop_constants(graph, nodes)};
    check(ep_api().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
    has_partitions_ = true;
  }

  if (state_.options.half_precision && !partitions.empty()) later_uses_ = find_later_uses(graph);
  is_in_body_ = parent_of(graph) != nullptr;
  if (is_in_body_) return;
  for (const OrtValueInfo* input : inputs_of(graph)) {
    state_.readers.add_model_input(*model_inputs_.emplace(name_of(input)).first);
  }
  state_.report.update(graph, profile);
  if (state_.trace) state_.trace->set_declined(state_.report.declined());
  // Otherwise the first partition publishes it.
  if (!has_partitions_ && !state_.report.may_change()) state_.report.publish();
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** fused_nodes, std::span<OrtNodeComputeInfo*> results) {
  std::vector<std::unique_ptr<FusedNode>> nodes(results.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    ImportedPartition partition =
        import_model(graphs[i], fused_nodes[i], model_inputs_, later_uses_, shared_initializers_);
    partition.is_in_body = is_in_body_;
    nodes[i] = std::make_unique<FusedNode>(state_, std::move(partition));
  }
  for (size_t i = 0; i < nodes.size(); ++i) results[i] = nodes[i].release();
  // ORT uploads the initializers that it keeps, between now and making the kernels.
  charge_this_thread_to(state_.session);
}

}  // namespace pumice::ep
