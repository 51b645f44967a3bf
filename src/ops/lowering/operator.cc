#include "ops/lowering/operator.h"

#include <algorithm>

namespace pumice::ops {

std::set<std::string_view> Signature::attributes() const {
  std::set<std::string_view> names;
  for (std::string_view rest = attributes_; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    names.insert(name);
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  return names;
}

Operator microsoft(Operator row) {
  row.domain = kMicrosoftDomain;
  return row;
}

}  // namespace pumice::ops
