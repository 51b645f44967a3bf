// The operators on optional values.
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

// Pumice declines values of optional type, so the input here is either a plain tensor or omitted.
Outputs lower_has_element(Call& op) {
  return op.map(DataType::kBool, {}, [&](const Index&) { return ir::truth(op.has_input(0)); });
}

Outputs lower_get_element(Call& op) { return op.map(op.input(0).type, op.input(0).shape, op.input(0)); }

}  // namespace

Operators optional_operators() {
  return {
      {"OptionalGetElement", 18, kAnyType, Signature(1, 1), lower_get_element},
      {"OptionalHasElement", 18, kAnyType, Signature(1, 1), lower_has_element},
  };
}

}  // namespace pumice::ops
