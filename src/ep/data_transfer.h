// Copies ORT's tensors between the host and the adapters.
#pragma once

#include "ep/ort.h"

namespace pumice::ep {

// It has no state, so one serves every caller, and releasing it does nothing.
OrtDataTransferImpl* data_transfer();

}  // namespace pumice::ep
