#include "ir/constant.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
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

// Magnitudes are ordered as their bits are, so this too compares integers.
template <typename Bits>
Constant::Peaks peaks_of(DataType type, std::span<const std::byte> bytes, Constant::Lines lines, Bits infinity) {
  const auto magnitude_at = [&](int64_t position) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + position * sizeof(Bits), sizeof(Bits));
    bits &= std::numeric_limits<Bits>::max();
    return bits < infinity ? bits : Bits{0};
  };
  Bits least = infinity;
  Bits most = 0;
  std::vector<Bits> peaks(lines.stride);
  const auto count = static_cast<int64_t>(bytes.size() / sizeof(Bits));
  for (int64_t first = 0; first < count; first += lines.length * lines.stride) {
    if (lines.stride == 1) {
      Bits peak = 0;
      for (int64_t i = 0; i < lines.length; ++i) peak = std::max(peak, magnitude_at(first + i));
      peaks[0] = peak;
    } else {
      Bits* peak = peaks.data();
      for (int64_t row = first; row < first + lines.length * lines.stride; row += lines.stride) {
        for (int64_t i = 0; i < lines.stride; ++i) peak[i] = std::max(peak[i], magnitude_at(row + i));
      }
    }
    for (Bits& peak : peaks) {
      if (peak != 0) least = std::min(least, peak);
      most = std::max(most, std::exchange(peak, 0));
    }
  }
  const auto value_of = [&](Bits bits) { return Scalar::read(type, std::as_bytes(std::span(&bits, 1)).data()).real; };
  return {value_of(least), value_of(most)};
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
  hash_of_elements_ = Digest::of_all(type, Digest::of(std::as_bytes(std::span(hashes))));
  identity_ = Digest::of_all(hash_of_elements_, Digest::of(std::as_bytes(std::span(shape_))));
  exceeds_half_ = exceeds;
  if (how == Bytes::kCopy) keep();
}

bool Constant::is_finite() const {
  const std::scoped_lock lock(mutex_);
  if (is_finite_) return *is_finite_;
  bool all = true;
  for (size_t at = 0; is_float(type_) && bit_size(type_) >= 8 && all && at < bytes_.size(); at += byte_size(type_))
    all = std::isfinite(Scalar::read(type_, &bytes_[at]).real);
  return is_finite_.emplace(all);
}

Constant::Peaks Constant::peaks(Lines lines) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = peaks_.find(lines); known != peaks_.end()) return known->second;
  return peaks_[lines] = type_ == DataType::kFloat16 ? peaks_of<int16_t>(type_, bytes_, lines, 0x7c00)
                                                     : peaks_of<int32_t>(type_, bytes_, lines, 0x7f800000);
}

void Constant::keep(std::shared_ptr<const std::byte> mapping) const {
  mapping_ = std::move(mapping);
  if (!mapping_) copy_.assign(bytes_.begin(), bytes_.end());
  bytes_ = {mapping_ ? mapping_.get() : copy_.data(), bytes_.size()};
}

}  // namespace pumice::ir
