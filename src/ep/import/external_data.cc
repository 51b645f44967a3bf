#include "ep/import/external_data.h"

#include <fmt/std.h>

#include <algorithm>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "base/platform.h"
#include "ep/ort_graph.h"
#include "runtime/memory/spilled_constant.h"

namespace pumice::ep {

std::optional<ExternalWeight> ExternalWeight::find(const OrtGraph* graph, const OrtValueInfo* value) {
  if (!is_from_outer_scope(value)) return std::nullopt;
  const Owned<OrtExternalInitializerInfo> info(
      get<OrtExternalInitializerInfo*>(api().ValueInfo_GetExternalInitializerInfo, value));
  if (!info) return std::nullopt;

  const std::filesystem::path location = api().ExternalInitializerInfo_GetFilePath(info.get());
  if (location.has_root_path() || std::ranges::count(location.lexically_normal(), "..") > 0) {
    reject("the external data of '{}' is outside the model's directory", name_of(value));
  }
  const std::filesystem::path model = get<const ORTCHAR_T*>(api().Graph_GetModelPath, graph);
  return ExternalWeight{.name = std::string(name_of(value)),
                        .type = type_of(value),
                        .shape = get_all<int64_t>(api().GetDimensionsCount, api().GetDimensions, tensor_info_of(value)),
                        .file = platform::full_path(model.parent_path() / location),
                        .offset = api().ExternalInitializerInfo_GetFileOffset(info.get()),
                        .bytes = api().ExternalInitializerInfo_GetByteSize(info.get())};
}

ops::ConstantPtr ExternalWeight::read() const {
  std::error_code error;
  const uintmax_t file_bytes = std::filesystem::file_size(file, error);
  if (error || bytes > file_bytes || static_cast<uintmax_t>(offset) > file_bytes - bytes) {
    reject("the external data of '{}' is missing from {}", name, file);
  }
  std::vector<std::byte> contents(bytes);
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(offset).read(reinterpret_cast<char*>(contents.data()), std::ssize(contents))) {
    reject("the external data of '{}' cannot be read from {}", name, file);
  }
  auto constant = std::make_shared<const ir::Constant>(type, shape, contents, ir::Constant::Bytes::kBorrow);
  runtime::spill(*constant);
  return constant;
}

}  // namespace pumice::ep
