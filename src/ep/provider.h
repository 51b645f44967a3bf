// Pumice's part in one ORT session: it claims partitions and compiles them.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>

#include "base/options.h"
#include "ep/ep_context.h"
#include "ep/execution/host_kernel.h"
#include "ep/import/later_uses.h"
#include "ep/import/shared_initializers.h"
#include "ep/newer_api.h"
#include "ep/session_state.h"
#include "runtime/gpu.h"

namespace pumice::ep {

class Provider : public NewerEp, public Hosted {
 public:
  // The kernels for nodes that are claimed outside any partition. One registry serves all sessions.
  static Owned<OrtKernelRegistry> make_kernel_registry();

  // What a session compiles for, and runs on.
  struct Setup {
    std::shared_ptr<runtime::Gpu> gpu;  // Null on the virtual device.
    DeviceProfile profile;
    Options options;
    std::shared_ptr<engine::Trace> trace;  // May be null.
    std::vector<std::map<std::string, int64_t>> compile_for;
    ContextSettings context;
    size_t adapter = 0;
    const OrtMemoryInfo* memory = nullptr;  // Its tensors'. Null on the virtual device.
    bool zeroes_tensors = false;
  };

  // `process_logger` is for the session's allocator, which may outlive the session and its `logger`.
  Provider(Setup setup, const OrtSessionOptions* session_options, const OrtKernelRegistry* kernels,
           const OrtLogger& logger, const OrtLogger& process_logger);

 private:
  void get_capability(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void compile(const OrtGraph** graphs, const OrtNode** fused_nodes, std::span<OrtNodeComputeInfo*> results,
               OrtNode** context_nodes);
  OrtAllocator* make_allocator(const OrtMemoryInfo* memory) const;

  SessionState state_;
  SharedInitializers shared_initializers_;
  HostKernels host_kernels_;
  ContextSettings context_;
  size_t contexts_written_ = 0;
  std::set<std::string> initializers_for_bodies_;
  size_t adapter_;
  const OrtMemoryInfo* memory_;
  bool zeroes_tensors_;
  const OrtKernelRegistry* kernels_;
  const OrtLogger* process_logger_;
  // These two describe the graph that ORT offered last, whose partitions it compiles next.
  bool is_in_body_ = false;
  LaterUses later_uses_;
  bool has_partitions_ = false;
  std::set<std::string, std::less<>> model_inputs_;
};

}  // namespace pumice::ep
