// A constant tensor's contents, on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/hash.h"
#include "ir/data_type.h"

namespace pumice::ir {

class Constant {
 public:
  enum class Bytes : bool { kCopy, kBorrow };
  // `bytes` are dense and row-major. Borrowed ones must stay until `keep`, or until their last use.
  Constant(DataType type, std::vector<int64_t> shape, std::span<const std::byte> bytes, Bytes how = Bytes::kCopy);
  Constant(const Constant&) = delete;

  // Takes `mapping`, a file with the same bytes, or else copies them. Call it before other threads see the constant.
  void keep(std::shared_ptr<const std::byte> mapping = nullptr) const;
  bool is_borrowed() const { return !mapping_ && bytes_.data() != copy_.data(); }
  bool is_mapped() const { return mapping_ != nullptr; }

  DataType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  // A hash of the type, shape and contents: equal constants share their device memory.
  Digest identity() const { return identity_; }
  // The same without the shape.
  Digest hash_of_elements() const { return hash_of_elements_; }
  // Whether some finite element would become infinite in fp16.
  bool exceeds_half() const { return exceeds_half_; }

  // Whether no element is an infinity or a NaN. The first call reads them all.
  bool is_finite() const;

  // A line is `length` elements that lie `stride` apart, and its peak is its largest finite magnitude.
  struct Lines {
    int64_t length = 1;
    int64_t stride = 1;
    auto operator<=>(const Lines&) const = default;
  };
  struct Peaks {
    double least = 0;  // Of the lines that are not all zeros. Infinite if there is none.
    double most = 0;
  };
  // For float32 and float16. The lines must divide the elements evenly, which are read once for each way of cutting.
  Peaks peaks(Lines lines) const;

 private:
  DataType type_;
  std::vector<int64_t> shape_;
  mutable std::span<const std::byte> bytes_;
  mutable std::vector<std::byte> copy_;
  mutable std::shared_ptr<const std::byte> mapping_;
  Digest hash_of_elements_;
  Digest identity_;
  bool exceeds_half_ = false;
  mutable std::mutex mutex_;
  mutable std::optional<bool> is_finite_;
  mutable std::map<Lines, Peaks> peaks_;
};

}  // namespace pumice::ir
