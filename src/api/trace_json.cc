#include "api/trace_json.h"

#include <chrono>
#include <map>
#include <nlohmann/json.hpp>

#include "hardware/description.h"

namespace pumice::api {
namespace {

using engine::Trace;
using program::Report;

Json array_of(const auto& items, const auto& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

double microseconds(Trace::Clock::duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

Json json_of(const std::vector<Trace::Node>& nodes, const char* note) {
  return array_of(nodes, [&](const Trace::Node& node) {
    return Json{{"domain", node.domain}, {"op", node.op}, {"name", node.name}, {note, node.note}};
  });
}

Json json_of(const Report::Variant& variant, Report::Detail detail) {
  Json json{{"variant", variant.label},
            {"family", variant.family},
            {"groups", variant.workgroups},
            {"scratch_bytes", variant.scratch_bytes},
            {"counters", variant.counters}};
  if (const auto& cost = variant.cost) {
    json["cost"] = {{"model", cost->model}, {"estimate", cost->estimate}, {"counts", Json::object()}};
    for (const auto& [name, count] : cost->counts) json["cost"]["counts"][name] = count;
  }
  if (detail.sources) json.update({{"source", variant.source}, {"subgroup_size", variant.subgroup_size}});
  if (variant.microseconds) json["microseconds"] = *variant.microseconds;
  return json;
}

Json json_of(const std::vector<Report::Dispatch>& dispatches, Report::Detail detail) {
  return array_of(dispatches, [&](const Report::Dispatch& dispatch) {
    Json json{{"nodes", dispatch.origins}, {"primitive", dispatch.primitive}};
    json.update(json_of(dispatch.chosen, detail));
    json.update({{"level", dispatch.level},
                 {"kept", dispatch.kept},
                 {"reduced", dispatch.reduced},
                 {"flops", dispatch.flops},
                 {"bytes", dispatch.bytes},
                 {"operands", dispatch.operands},
                 {"matrix_units", dispatch.uses_matrix_units},
                 {"register_spills", dispatch.register_spills},
                 {"tuning_key", dispatch.tuning_key}});
    if (detail.variants > 0)
      json["variants"] = array_of(dispatch.variants, [&](const auto& variant) { return json_of(variant, detail); });
    return json;
  });
}

Json program_of(const Trace::Run& run) {
  const auto intermediate = [](const Report::Intermediate& t) {
    return Json{{"producer", t.producer},    {"shape", t.shape}, {"storage", name_of(t.storage)},
                {"offset", t.offset},        {"bytes", t.bytes}, {"first_level", t.first_level},
                {"last_level", t.last_level}};
  };
  const auto kept_wide = [](const ir::KeptWide& entry) { return Json{{"node", entry.node}, {"reason", entry.reason}}; };
  const Report& report = *run.report;
  Json json{{"partition", run.partition},
            {"stage", run.stage},
            {"input_shapes", report.input_shapes},
            {"guards", report.guards},
            {"pins", report.pins},
            {"dispatches", json_of(report.dispatches, report.detail)},
            {"kept_wide", array_of(report.kept_wide, kept_wide)},
            {"arena_bytes", report.arena_bytes},
            {"weight_bytes", report.weight_bytes},
            {"intermediates", array_of(report.intermediates, intermediate)}};
  if (report.detail.sources) json["weight_dispatches"] = json_of(report.weight_dispatches, report.detail);
  return json;
}

}  // namespace

Json json_of(const Trace::Contents& contents) {
  const auto partition = [](const Trace::Partition& p) {
    return Json{{"inputs", p.inputs}, {"outputs", p.outputs}, {"nodes", json_of(p.nodes, "label")}};
  };
  // Runs of one plan refer to one entry among the programs.
  Json programs = Json::array();
  std::map<const Report*, size_t> places;
  Json runs = array_of(contents.runs, [&](const Trace::Run& run) {
    const auto [place, is_new] = places.try_emplace(run.report.get(), programs.size());
    if (is_new) programs.push_back(program_of(run));
    return Json{{"program", place->second},
                {"start_us", microseconds(run.start.time_since_epoch())},
                {"wall_us", microseconds(run.end - run.start)},
                {"dispatch_ends_us", run.dispatch_ends}};
  });
  return {{"device", Json::parse(to_json(contents.device))},
          {"tuning_file", contents.tuning_file},
          {"partitions", array_of(contents.partitions, partition)},
          {"declined", json_of(contents.declined, "reason")},
          {"opening_us", microseconds(contents.opening)},
          {"programs", std::move(programs)},
          {"runs", std::move(runs)}};
}

}  // namespace pumice::api
