// Keeps an If on the GPU in ORT 1.26 and older, where it cannot join a partition.
//
// Those versions do not give a fused node the values that only its bodies read, and when they offer a body they hide
// the graph around it. So there each branch is partitioned by itself, and ORT's own kernel picks one in Pumice's name.
#pragma once

#include "ep/ort.h"

namespace pumice::ep {

bool host_can_fuse_if();

// Does nothing if an If can join a partition.
void register_if_kernel(OrtKernelRegistry* registry);

}  // namespace pumice::ep
