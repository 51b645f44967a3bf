// What the Python package asks of the library, as JSON: {"verb": ..., arguments} in, and {"result": ...} or
// {"error": message, "is_bad_argument": bool} out. python/onnxruntime_ep_pumice/_library.py is the other end.
#include <pumice/pumice.h>

#include <chrono>
#include <exception>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "api/counters.h"
#include "base/error.h"
#include "engine/device_choice.h"
#include "engine/provider_options.h"
#include "ep/data_transfer.h"
#include "ep/trace/traces.h"
#include "runtime/gpu.h"
#include "vulkan/adapter.h"

namespace pumice::api {
namespace {

using Json = nlohmann::ordered_json;
using runtime::Journal;

template <typename Items, typename Convert>
Json array_of(const Items& items, const Convert& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json json_of(const std::vector<Journal::Node>& nodes, const char* note) {
  return array_of(nodes, [&](const Journal::Node& node) {
    return Json{{"domain", node.domain}, {"op", node.op}, {"name", node.name}, {note, node.note}};
  });
}

Json json_of(const Journal::Program& program) {
  const auto dispatch = [](const runtime::PlanReport::Dispatch& d) {
    return Json{{"nodes", d.nodes},
                {"primitive", d.primitive},
                {"variant", d.variant},
                {"level", d.level},
                {"groups", d.groups},
                {"kept", d.work.kept},
                {"reduced", d.work.reduced},
                {"flops", d.work.flops},
                {"bytes", d.work.bytes},
                {"operands", d.operands},
                {"matrix_units", d.uses_matrix_units}};
  };
  const auto intermediate = [](const runtime::PlanReport::Intermediate& t) {
    return Json{{"producer", t.producer},    {"shape", t.shape}, {"storage", name_of(t.storage)},
                {"offset", t.offset},        {"bytes", t.bytes}, {"first_level", t.first_level},
                {"last_level", t.last_level}};
  };
  const auto kept_wide = [](const ir::KeptWide& entry) { return Json{{"node", entry.node}, {"reason", entry.reason}}; };
  return {{"partition", program.partition},
          {"stage", program.stage},
          {"input_shapes", program.input_shapes},
          {"guards", program.guards},
          {"pins", program.pins},
          {"dispatches", array_of(program.plan.dispatches, dispatch)},
          {"kept_wide", array_of(program.plan.kept_wide, kept_wide)},
          {"arena_bytes", program.plan.arena_bytes},
          {"weight_bytes", program.plan.weight_bytes},
          {"intermediates", array_of(program.plan.intermediates, intermediate)}};
}

double microseconds(Journal::Clock::duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

Json read_journal(const Json& request) {
  const Journal::Contents contents = ep::find_journal(request.at("name"))->take();
  const auto partition = [](const Journal::Partition& p) {
    return Json{{"inputs", p.inputs}, {"outputs", p.outputs}, {"nodes", json_of(p.nodes, "label")}};
  };

  Json programs = Json::array();
  std::map<const Journal::Program*, size_t> places;
  const auto run = [&](const Journal::Run& r) {
    const auto [place, is_new] = places.try_emplace(r.program.get(), programs.size());
    if (is_new) programs.push_back(json_of(*r.program));
    return Json{{"program", place->second},
                {"start_us", microseconds(r.start.time_since_epoch())},
                {"wall_us", microseconds(r.end - r.start)},
                {"dispatch_ends_us", r.microseconds}};
  };
  Json runs = array_of(contents.runs, run);
  return {{"partitions", array_of(contents.partitions, partition)},
          {"declined", json_of(contents.declined, "reason")},
          {"opening_us", microseconds(contents.opening)},
          {"programs", std::move(programs)},
          {"runs", std::move(runs)}};
}

Json time_dispatches(const Json& request) {
  using enum Journal::Detail;
  ep::find_journal(request.at("name"))->set_detail(request.at("on") ? kTimes : kPrograms);
  return nullptr;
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
  std::vector<ep::Setting> settings;
  for (const auto& [key, value] : given) settings.push_back({key, value});
  const ep::ProviderOptions options = ep::parse_options(settings);

  const std::vector<vulkan::Adapter>& adapters = vulkan::adapters();
  if (adapters.empty()) throw Error(Fault::kDevice, vulkan::why_no_adapter());
  const size_t index = ep::choose_device(options.device, adapters);
  ep::check_capabilities(options.engine, adapters[index].profile);
  return index;
}

// Opens a device ahead of its first ORT session.
Json open_device(const Json& request) {
  runtime::Gpu::shared(request.at("index"))->profile();
  return nullptr;
}

Json answer(const char* text) {
  static const std::map<std::string, Json (*)(const Json&)> kVerbs = {
      {"choose_device", choose_device}, {"count_copies_offered", count_copies_offered},
      {"open_device", open_device},     {"read_journal", read_journal},
      {"read_stats", read_stats},       {"time_dispatches", time_dispatches},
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
