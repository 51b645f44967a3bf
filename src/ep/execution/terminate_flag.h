// Finds the flag that RunOptionsSetTerminate sets. ORT hands a plugin each run's options, but has no getter for it.
#pragma once

#include "ep/ort.h"

namespace pumice::ep {

// It lives as long as `options`. Null on a host that keeps it somewhere else; ORT then stops the run between nodes.
const volatile bool* terminate_flag_of(const OrtRunOptions* options);

}  // namespace pumice::ep
