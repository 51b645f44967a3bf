#include "ep/provider.h"

#include <utility>
#include <vector>

#include "ep/allocator.h"
#include "ep/claim.h"
#include "ep/fused_node.h"
#include "ep/if_kernel.h"
#include "ep/import_model.h"
#include "ep/kernel_profiler.h"
#include "ep/ort_graph.h"

namespace pumice::ep {
namespace {

// As `guarded`, for a step in opening a session. `journal` may be null.
template <typename Step>
OrtStatus* timed(runtime::Journal* journal, const Step& step) noexcept {
  return guarded([&] {
    const auto start = runtime::Journal::Clock::now();
    step();
    if (journal != nullptr) journal->add_opening_time(runtime::Journal::Clock::now() - start);
  });
}

}  // namespace

Provider::Provider(std::shared_ptr<runtime::Gpu> gpu, const Options& options, const OrtLogger& logger,
                   const OrtLogger& process_logger)
    : ProfilingEp{},
      session_(std::make_shared<runtime::Session>(
          std::move(gpu), options,
          [&logger](const std::string& warning) { log(logger, ORT_LOGGING_LEVEL_WARNING, warning.c_str()); })),
      registry_(make_if_registry()),
      process_logger_(&process_logger),
      report_(logger) {
  ort_version_supported = host_can_profile() ? kProfilingApiVersion : kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return timed(provider.journal_.get(), [&] { provider.get_capability(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode**) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return timed(provider.journal_.get(), [&] { provider.compile(graphs, fused_nodes, {results, count}); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    if (vulkan::is_forked()) return;
    for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
  };
  CreateAllocator = [](OrtEp* self, const OrtMemoryInfo* memory, OrtAllocator** result) noexcept {
    const auto& provider = *static_cast<Provider*>(self);
    return guarded(
        [&] { *result = std::make_unique<Allocator>(memory, *provider.process_logger_, provider.session_).release(); });
  };
  CreateProfiler = [](OrtEp*, OrtEpProfilerImpl** result) noexcept {
    return guarded([&] { *result = std::make_unique<KernelProfiler>().release(); });
  };
  GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** registry) noexcept {
    return guarded([&] { *registry = static_cast<Provider*>(self)->registry_.get(); });
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* run_options) noexcept {
    auto& provider = *static_cast<Provider*>(self);
    return guarded([&] {
      // The last chance, for a model with no partition whose report looked as if it might change.
      provider.report_.publish();
      provider.runs_.begin(run_options);
    });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->runs_.end(); });
  };
}

void Provider::get_capability(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  const DeviceProfile& profile = session_->gpu().device().profile();
  const OrtNodeFusionOptions fusion{.ort_version_supported = kApiVersion, .drop_constant_initializers = true};
  const auto [partitions, unfused_ifs] = claim(graph, profile);
  for (const OrtNode* node : unfused_ifs) check(ep_api().EpGraphSupportInfo_AddSingleNode(support, node));
  for (const std::vector<const OrtNode*>& nodes : partitions) {
    check(ep_api().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
    has_partitions_ = true;
  }

  if (parent_of(graph) != nullptr) return;
  for (const OrtValueInfo* input : inputs_of(graph)) model_inputs_.emplace(name_of(input));
  report_.update(graph, profile);
  if (journal_) journal_->set_declined(report_.declined());
  // Otherwise the first partition publishes it.
  if (!has_partitions_ && !report_.may_change()) report_.publish();
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** fused_nodes, std::span<OrtNodeComputeInfo*> results) {
  std::vector<std::unique_ptr<FusedNode>> nodes(results.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    ops::Model model = import_model(graphs[i], fused_nodes[i], model_inputs_);
    nodes[i] = std::make_unique<FusedNode>(session_, std::move(model), report_, runs_, journal_);
  }
  for (size_t i = 0; i < nodes.size(); ++i) results[i] = nodes[i].release();
}

}  // namespace pumice::ep
