// The files whose rows make up transformer_operators().
#pragma once

#include "ops/registry.h"

namespace pumice::ops {

Operators group_query_operators();
Operators multi_head_operators();
Operators rotary_operators();

}  // namespace pumice::ops
