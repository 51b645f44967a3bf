#include "ep/execution/terminate_flag.h"

#include <cstddef>
#include <optional>

namespace pumice::ep {
namespace {

// The options hold a string and a hash map, so they are larger than this with any standard library.
constexpr size_t kBytesToSearch = 64;

// The layout depends on ORT's release and compiler, so it is measured. On options of our own, the flag is the byte that
// becomes 1 when we set it, and 0 when we unset it.
std::optional<size_t> find_offset() {
  const Owned<OrtRunOptions> options(get<OrtRunOptions*>(api().CreateRunOptions));
  const auto* bytes = reinterpret_cast<const volatile unsigned char*>(options.get());
  for (size_t offset = 0; offset < kBytesToSearch; ++offset) {
    check(api().RunOptionsSetTerminate(options.get()));
    const bool is_set = bytes[offset] == 1;
    check(api().RunOptionsUnsetTerminate(options.get()));
    if (is_set && bytes[offset] == 0) return offset;
  }
  return std::nullopt;
}

}  // namespace

const volatile bool* terminate_flag_of(const OrtRunOptions* options) {
  static const std::optional<size_t> offset = find_offset();
  return options != nullptr && offset ? reinterpret_cast<const volatile bool*>(options) + *offset : nullptr;
}

}  // namespace pumice::ep
