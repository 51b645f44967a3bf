// What the Python package asks of the library, as JSON: {"verb": ..., arguments} in, and {"result": ...} or
// {"error": message, "is_bad_argument": bool} out. python/onnxruntime_ep_pumice/_library.py is the other end.
#include <pumice/pumice.h>

#include <exception>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "api/counters.h"
#include "api/trace_json.h"
#include "base/error.h"
#include "base/platform.h"
#include "engine/device_choice.h"
#include "engine/provider_options.h"
#include "ep/data_transfer.h"
#include "ep/trace/traces.h"
#include "hardware/description.h"
#include "runtime/gpu.h"
#include "vulkan/adapter.h"
#include "vulkan/glsl.h"

namespace pumice::api {
namespace {

Json read_trace(const Json& request) { return json_of(ep::find_trace(request.at("name"))->take()); }

Json set_trace_options(const Json& request) {
  const Json& trial = request.at("trial");
  ep::find_trace(request.at("name"))
      ->set_options(engine::Trace::Options{
          .detail = {.variants = request.at("variants"), .sources = request.at("sources")},
          .times = request.at("times"),
          .variant_times = request.at("variant_times"),
          .trial = trial.is_null() ? nullptr : std::make_shared<const TuningTable>(trial.get<TuningTable>())});
  return nullptr;
}

Json compile_glsl(const Json& request) { return vulkan::compile_glsl(request.at("source")); }

Json describe_device(const Json& request) {
  return Json::parse(to_json(runtime::Gpu::shared(request.at("index"))->profile()));
}

Json read_stats(const Json& /*request*/) {
  Json counters;
  for (const auto& [name, counter] : kCounters) counters[name] = (stats().*counter).load();
  return counters;
}

Json count_copies_offered(const Json& /*request*/) { return ep::copies_offered(); }

// Checks provider options, and returns the index of the device that they ask for.
Json choose_device(const Json& request) {
  const std::map<std::string, std::string> given = request.at("options");
  std::vector<engine::Setting> settings;
  for (const auto& [key, value] : given) settings.push_back({key, value});
  engine::ProviderOptions options = engine::parse_options(settings);

  const std::vector<vulkan::Adapter>& adapters = vulkan::adapters();
  if (adapters.empty()) throw Error(Fault::kDevice, vulkan::why_no_adapter());
  if (auto& id = options.device.id; id && request.at("is_directml_id")) {
    if (const auto dxgi = platform::dxgi_adapters()) id = engine::find_dxgi_adapter(*id, *dxgi, adapters);
  }
  const size_t index = engine::choose_device(options.device, adapters);
  engine::check_capabilities(options.session, adapters[index].profile);
  return index;
}

// Opens a device ahead of its first ORT session.
Json open_device(const Json& request) {
  runtime::Gpu::shared(request.at("index"))->profile();
  return nullptr;
}

Json answer(const char* text) {
  static const std::map<std::string, Json (*)(const Json&)> kVerbs = {
      {"choose_device", choose_device},
      {"compile_glsl", compile_glsl},
      {"count_copies_offered", count_copies_offered},
      {"describe_device", describe_device},
      {"open_device", open_device},
      {"read_stats", read_stats},
      {"read_trace", read_trace},
      {"set_trace_options", set_trace_options},
  };
  try {
    const Json request = Json::parse(text);
    return {{"result", kVerbs.at(request.at("verb"))(request)}};
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    return {{"error", error.what()}, {"is_bad_argument", ours != nullptr && ours->fault() == Fault::kInvalidArgument}};
  }
}

}  // namespace
}  // namespace pumice::api

// The reply lives until this thread's next call.
const char* PumiceInternal(const char* request) {
  thread_local std::string reply;
  try {
    // A model's names need not be valid UTF-8.
    reply = pumice::api::answer(request).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    return reply.c_str();
  } catch (const std::exception&) {
    return R"({"error": "Pumice ran out of host memory", "is_bad_argument": false})";
  }
}
