#include "ir/constant.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/parallel.h"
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

Constant::Constant(DataType type, std::vector<int64_t> shape, std::span<const std::byte> bytes, Bytes how)
    : type_(type), shape_(std::move(shape)), bytes_(bytes) {
  constexpr size_t kPieceBytes = size_t{1} << 20;
  std::vector<Digest> hashes(pumice::ceil_div(std::ssize(bytes), kPieceBytes));
  std::atomic<bool> exceeds = false;
  parallel_for(hashes.size(), [&](size_t i) {
    const auto piece = bytes.subspan(i * kPieceBytes, std::min(kPieceBytes, bytes.size() - i * kPieceBytes));
    hashes[i] = Digest::of(piece);
    if (type == DataType::kFloat32 && any_exceeds_half(piece)) exceeds = true;
  });
  identity_ =
      Digest::of_all(type, Digest::of(std::as_bytes(std::span(shape_))), Digest::of(std::as_bytes(std::span(hashes))));
  exceeds_half_ = exceeds;
  if (how == Bytes::kCopy) keep();
}

void Constant::keep(std::shared_ptr<const std::byte> mapping) const {
  mapping_ = std::move(mapping);
  if (!mapping_) copy_.assign(bytes_.begin(), bytes_.end());
  bytes_ = {mapping_ ? mapping_.get() : copy_.data(), bytes_.size()};
}

}  // namespace pumice::ir
