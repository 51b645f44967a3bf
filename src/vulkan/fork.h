// A forked child has copies of the driver's handles, but not its threads: a call there may never return. The same goes
// for any mutex that another thread held at the fork.
#pragma once

namespace pumice::vulkan {

// Whether Vulkan was started by an ancestor of this process. Cheap to ask.
bool is_forked();

// Fails, with advice, if so.
void require_unforked();

}  // namespace pumice::vulkan
