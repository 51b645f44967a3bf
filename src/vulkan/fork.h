// Detects that the process was forked after it opened the GPU.
//
// A forked child has copies of the driver's handles, but not the driver's threads, so a Vulkan call there may never
// return. Nor may locking a mutex that another thread held at the fork.
//
// On Windows, an exiting process counts as forked. The system stops its other threads and shuts the driver down, and
// only then runs the destructors of ONNX Runtime's library, which release what Pumice gave it.
#pragma once

namespace pumice::vulkan {

// Whether Vulkan was started by an ancestor of this process. Cheap to ask.
bool is_forked();

// Fails, with advice for the user, if is_forked().
void require_unforked();

}  // namespace pumice::vulkan
