// The table of all the operators that Pumice has.
#pragma once

#include <string_view>
#include <vector>

#include "ops/lowering/operator.h"

namespace pumice::ops {

// Sorted by domain and then by name. The internal domain is left out.
std::vector<const Operator*> all_operators();
// Null if there is none.
const Operator* find_operator(std::string_view domain, std::string_view name);

}  // namespace pumice::ops
