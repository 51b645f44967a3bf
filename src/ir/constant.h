// A constant tensor's contents, on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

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
  uint64_t identity() const { return identity_; }
  // Whether some finite element would become infinite in fp16.
  bool exceeds_half() const { return exceeds_half_; }

 private:
  DataType type_;
  std::vector<int64_t> shape_;
  mutable std::span<const std::byte> bytes_;
  mutable std::vector<std::byte> copy_;
  mutable std::shared_ptr<const std::byte> mapping_;
  uint64_t identity_ = 0;
  bool exceeds_half_ = false;
};

}  // namespace pumice::ir
