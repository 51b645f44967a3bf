// What the lowerings know of each operator. ONNX Runtime adds attributes and inputs to its own operators without a new
// version, and a node that has one of those must not be run as if it had not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string_view>

namespace pumice::ops {

// Of all the supported versions together.
struct Signature {
  static constexpr size_t kAnyNumber = SIZE_MAX;

  size_t inputs = 0;  // At most.
  size_t outputs = 0;
  std::set<std::string_view> attributes;
};

// Every operator in the registry has one, but for those of the internal domain.
const Signature& signature_of(std::string_view domain, std::string_view name);

}  // namespace pumice::ops
