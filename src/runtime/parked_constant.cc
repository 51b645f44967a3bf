#include "runtime/parked_constant.h"

#include <memory>
#include <utility>

#include "base/platform.h"

namespace pumice::runtime {
namespace {

constexpr size_t kBytesWorthAFile = size_t{256} << 10;

// Holds the mapping for as long as the constant lives.
struct DeleteParked {
  std::shared_ptr<const std::byte> mapping;

  void operator()(const ir::Constant* constant) {
    delete constant;
    mapping.reset();
  }
};

}  // namespace

ops::ConstantPtr park(ir::DataType type, std::vector<int64_t> shape, std::span<const std::byte> bytes) {
  const auto mapping = bytes.size() >= kBytesWorthAFile ? platform::copy_to_mapped_file(bytes) : nullptr;
  if (!mapping) return std::make_shared<const ir::Constant>(type, std::move(shape), bytes);
  ops::ConstantPtr constant(
      new ir::Constant(type, std::move(shape), {mapping.get(), bytes.size()}, ir::Constant::Bytes::kBorrow),
      DeleteParked{mapping});
  evict(constant);  // It has been hashed.
  return constant;
}

bool is_on_disk(const ops::ConstantPtr& constant) { return std::get_deleter<DeleteParked>(constant) != nullptr; }

void evict(const ops::ConstantPtr& constant) {
  if (is_on_disk(constant)) platform::evict_mapped_file(constant->bytes());
}

}  // namespace pumice::runtime
