// The weights that the application supplies through AddInitializer.
//
// ORT puts them in place after partitioning, so the graph that a plugin sees still has the model's own. Nor can the
// session's options be asked for them directly.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ep/ort.h"

namespace pumice::ep {

class SharedInitializers {
 public:
  explicit SharedInitializers(const OrtSessionOptions* options);

  bool contains(std::string_view name);

  // Whether `read` works. It does not if the options also have external initializers.
  bool is_readable();
  // Copies of the values, on the host. Null for one that is not in host memory, which the CPU provider ignores too.
  std::vector<Owned<OrtValue>> read(std::span<const std::string> names) const;

 private:
  Owned<OrtSessionOptions> options_;
  Owned<OrtSessionOptions> scratch_;  // Gains each name that `contains` tries.
  float placeholder_data_ = 0;
  Owned<OrtValue> placeholder_;
  std::map<std::string, bool, std::less<>> answers_;
  std::optional<bool> is_readable_;
};

}  // namespace pumice::ep
