#include "ir/constant.h"

#include <bit>
#include <cstring>
#include <utility>

#include "base/hash.h"
#include "ir/scalar.h"

namespace pumice::ir {
namespace {

// Compares bits and never leaves early, so that the compiler vectorises it: this reads every weight of a model.
bool any_exceeds_half(std::span<const std::byte> floats) {
  constexpr auto kOverflow = std::bit_cast<uint32_t>(static_cast<float>(kHalfOverflow));
  constexpr uint32_t kInfinity = 0x7f800000;
  uint32_t found = 0;
  for (size_t offset = 0; offset < floats.size(); offset += sizeof(float)) {
    uint32_t bits = 0;
    std::memcpy(&bits, floats.data() + offset, sizeof(bits));
    found |= static_cast<uint32_t>((bits & 0x7fffffff) - kOverflow < kInfinity - kOverflow);
  }
  return found != 0;
}

}  // namespace

Constant::Constant(DataType type, std::vector<int64_t> shape, std::span<const std::byte> bytes)
    : type_(type),
      shape_(std::move(shape)),
      bytes_(bytes.begin(), bytes.end()),
      identity_(hash_bytes(bytes, hash_bytes(std::as_bytes(std::span(shape_)), static_cast<uint64_t>(type)))),
      exceeds_half_(type == DataType::kFloat32 && any_exceeds_half(bytes)) {}

}  // namespace pumice::ir
