#include "ir/primitives.h"

#include "base/overloaded.h"

namespace pumice::ir {

std::string_view name_of(const Primitive& primitive) {
  return std::visit(Overloaded{
                        [](const Map&) { return "map"; },
                        [](const Reduce&) { return "reduce"; },
                        [](const Contract&) { return "contract"; },
                        [](const Attention&) { return "attention"; },
                        [](const Scan&) { return "scan"; },
                        [](const Sort&) { return "sort"; },
                        [](const Transform&) { return "transform"; },
                    },
                    primitive);
}

Scalar identity_of(Op combine, DataType type) {
  if (combine == Op::kMin) return highest(type);
  if (combine == Op::kMax) return lowest(type);
  return Scalar::from_integer(type, combine == Op::kMul ? 1 : 0);
}

}  // namespace pumice::ir
