#include "runtime/memory/spilled_constant.h"

#include "base/platform.h"

namespace pumice::runtime {

void spill(const ir::Constant& constant) {
  constexpr size_t kBytesWorthAFile = size_t{256} << 10;
  if (!constant.is_borrowed()) return;
  constant.keep(constant.bytes().size() >= kBytesWorthAFile ? platform::copy_to_mapped_file(constant.bytes())
                                                            : nullptr);
}

void evict(const ir::Constant& constant) {
  if (constant.is_mapped()) platform::evict_mapped_file(constant.bytes());
}

}  // namespace pumice::runtime
