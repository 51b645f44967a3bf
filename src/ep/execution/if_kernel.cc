#include "ep/execution/if_kernel.h"

namespace pumice::ep {

bool host_can_fuse_if() { return host_release() >= 27; }

void register_if_kernel(OrtKernelRegistry* registry) {
  if (host_can_fuse_if()) return;

  constexpr int kLastOpset = 26;  // That those hosts accept.
  const Owned<OrtKernelDefBuilder> builder(get<OrtKernelDefBuilder*>(ep_api().CreateKernelDefBuilder));
  check(ep_api().KernelDefBuilder_SetOperatorType(builder.get(), "If"));
  check(ep_api().KernelDefBuilder_SetDomain(builder.get(), ""));
  check(ep_api().KernelDefBuilder_SetSinceVersion(builder.get(), 1, kLastOpset));
  check(ep_api().KernelDefBuilder_SetExecutionProvider(builder.get(), kProviderName));
  check(ep_api().KernelDefBuilder_SetInputMemType(builder.get(), 0, OrtMemTypeCPUInput));
  const Owned<OrtKernelDef> definition(get<OrtKernelDef*>(ep_api().KernelDefBuilder_Build, builder.get()));

  const OrtKernelCreateFunc create = [](void* host, const OrtKernelInfo* info, OrtKernelImpl** kernel) {
    enter(static_cast<const Host*>(host));
    return ep_api().CreateIfKernel(info, kernel);
  };
  check(ep_api().KernelRegistry_AddKernel(registry, definition.get(), create, const_cast<Host*>(current_host())));
}

}  // namespace pumice::ep
