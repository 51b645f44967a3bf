// A constant tensor's contents, on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/data_type.h"

namespace pumice::ir {

class Constant {
 public:
  // Copies `bytes`, which are dense and row-major.
  Constant(DataType type, std::vector<int64_t> shape, std::span<const std::byte> bytes);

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
  std::vector<std::byte> bytes_;
  uint64_t identity_;
  bool exceeds_half_;
};

}  // namespace pumice::ir
