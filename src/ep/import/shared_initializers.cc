#include "ep/import/shared_initializers.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "ep/debug_entries.h"
#include "ep/ort_tensor.h"

namespace pumice::ep {
namespace {

Owned<OrtSessionOptions> clone(const OrtSessionOptions* options) {
  return Owned<OrtSessionOptions>(get<OrtSessionOptions*>(api().CloneSessionOptions, options));
}

std::string varint(size_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// Fields in protobuf's encoding.
std::string field(size_t number, size_t value) { return varint(number << 3) + varint(value); }
std::string field(size_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

// An ONNX model with no nodes, whose outputs are empty initializers of these names.
std::string model_that_returns(std::span<const std::string> names) {
  // From onnx.proto.
  enum : size_t { kIrVersion = 1, kGraph = 7, kOpsetImport = 8, kOpsetVersion = 2 };
  enum : size_t { kGraphName = 2, kInitializer = 5, kOutput = 12, kValueName = 1 };
  enum : size_t { kDims = 1, kDataType = 2, kTensorName = 8, kFloat = 1 };

  std::string graph = field(kGraphName, "shared initializers");
  for (const std::string& name : names) {
    graph += field(kInitializer, field(kDims, size_t{0}) + field(kDataType, kFloat) + field(kTensorName, name));
    graph += field(kOutput, field(kValueName, name));
  }
  return field(kIrVersion, 8) + field(kOpsetImport, field(kOpsetVersion, 17)) + field(kGraph, graph);
}

// Turns off the options under which the session in `read` would write files, start threads or reject its small model.
void make_plain(OrtSessionOptions* options) {
  check(api().SetOptimizedModelFilePath(options, ORT_TSTR("")));
  check(api().DisableProfiling(options));
  check(api().DisableCpuMemArena(options));
  check(api().SetIntraOpNumThreads(options, 1));
  check(api().SetSessionExecutionMode(options, ORT_SEQUENTIAL));
  check(api().SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL));
  constexpr std::array kEntries{std::pair{"session.load_model_format", "ONNX"}, std::pair{"ep.context_enable", "0"},
                                std::pair{kTraceEntry, ""}};
  for (const auto& [key, value] : kEntries) {
    if (get<int>(api().HasSessionConfigEntry, options, key) != 0)
      check(api().AddSessionConfigEntry(options, key, value));
  }
}

}  // namespace

SharedInitializers::SharedInitializers(const OrtSessionOptions* options)
    : options_(clone(options)), scratch_(clone(options)) {
  const Owned<OrtMemoryInfo> host(
      get<OrtMemoryInfo*>(api().CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault));
  placeholder_.reset(get<OrtValue*>(api().CreateTensorWithDataAsOrtValue, host.get(), &placeholder_data_, sizeof(float),
                                    nullptr, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT));
}

// There is no getter, but AddInitializer refuses a name that it has been given before. So this tries it on a copy.
bool SharedInitializers::contains(std::string_view name) {
  const auto [answer, is_new] = answers_.emplace(name, false);
  if (is_new) {
    const Owned<OrtStatus> refusal(api().AddInitializer(scratch_.get(), answer->first.c_str(), placeholder_.get()));
    answer->second = refusal != nullptr;
  }
  return answer->second;
}

bool SharedInitializers::is_readable() {
  if (!is_readable_) {
    const Owned<OrtStatus> failure(catch_to_status([&] { read(std::array{std::string("anything")}); }));
    is_readable_ = failure == nullptr;
  }
  return *is_readable_;
}

// Another session with the same options gets the same weights, and can return them.
std::vector<Owned<OrtValue>> SharedInitializers::read(std::span<const std::string> names) const {
  if (names.empty()) return {};
  const Owned<OrtSessionOptions> options = clone(options_.get());
  make_plain(options.get());
  // A process has one environment, so this is the application's.
  const Owned<OrtEnv> environment(get<OrtEnv*>(api().CreateEnv, ORT_LOGGING_LEVEL_WARNING, "pumice"));
  const std::string model = model_that_returns(names);
  const Owned<OrtSession> session(
      get<OrtSession*>(api().CreateSessionFromArray, environment.get(), model.data(), model.size(), options.get()));

  std::vector<const char*> outputs;
  for (const std::string& name : names) outputs.push_back(name.c_str());
  std::vector<OrtValue*> results(names.size());
  check(api().Run(session.get(), nullptr, nullptr, nullptr, 0, outputs.data(), outputs.size(), results.data()));
  std::vector<Owned<OrtValue>> values(results.begin(), results.end());
  for (Owned<OrtValue>& value : values) {
    if (byte_size_of(value.get()) == 0) value.reset();
  }
  return values;
}

}  // namespace pumice::ep
