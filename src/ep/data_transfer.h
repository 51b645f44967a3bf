// Copies ORT's tensors between the host and the adapters.
#pragma once

#include <cstdint>

#include "ep/ort.h"

namespace pumice::ep {

// ORT releases it.
OrtDataTransferImpl* make_data_transfer();

// How often ORT has asked, on this thread, whether it can make a copy. ORT asks the libraries in the order of their
// registration, so it never gets here if another that claims the same memory came first.
uint64_t copies_offered();

}  // namespace pumice::ep
