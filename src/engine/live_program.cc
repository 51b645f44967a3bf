#include "engine/live_program.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "base/stats.h"
#include "compiler/describe.h"

namespace pumice::engine {
namespace {

// A program that runs once and exits is spared the work.
constexpr std::chrono::milliseconds kPauseBeforeCompilingAhead(100);

bool has_free_sizes(const ir::Graph& graph) {
  return std::ranges::any_of(graph.tensors, [](const ir::Tensor& tensor) { return !is_static(tensor.shape); });
}

int magnitude_of(const program::Plan& plan) {
  double work = 1;
  for (const program::Dispatch& dispatch : plan.dispatches) work += dispatch.work;
  return std::min(std::ilogb(work), 63);
}

// `plans[rank]` has each node's variant of that rank, and `microseconds[rank]` the time of each of its dispatches.
void add_variant_times(program::Report& report, std::span<const program::Plan> plans,
                       std::span<const std::vector<double>> microseconds) {
  for (size_t rank = 0; rank < microseconds.size(); ++rank) {
    std::unordered_map<program::NodeId, std::pair<double, int>> totals;  // A node in a loop has many dispatches.
    for (size_t i = 0; i < microseconds[rank].size(); ++i) {
      auto& [total, count] = totals[plans[rank].dispatches[i].node];
      total += microseconds[rank][i];
      ++count;
    }
    for (program::Report::Dispatch& dispatch : report.dispatches) {
      const auto [total, count] = totals[dispatch.node];
      if (rank < dispatch.variants.size() && count > 0) dispatch.variants[rank].microseconds = total / count;
    }
  }
}

}  // namespace

LiveProgram::LiveProgram(Session& session, const ops::Stage& stage, const program::RunFacts& facts,
                         const compiler::Widener& widener)
    : widening_rounds_(widener.rounds()),
      compiled_(compiler::compile(stage, facts, session.target(), widener)),
      compiles_ahead_(session.target().options.compile_ahead && has_free_sizes(compiled_.graph)),
      planner_(compiled_, session.target()),
      loaded_(session.memory(), compiled_.program),
      instances_(runtime::kCachedPlans, runtime::kCachedDispatches) {
  const auto symbols = symbols_for(program(), facts);
  ensure(symbols && passes_guards(program(), *symbols), "a run passes the guards of the program built for it");
  // Shaders compile while the weights upload.
  parallel_for(2, [&](size_t task) {
    if (task == 0) loaded_.load_weights(planner_.weight_recipes(), compiled_.constants);
    if (task == 1) add_instance(*symbols);
  });
  compiled_.constants.clear();
  ++stats().programs_built;
}

compiler::ShaderSink LiveProgram::shader_loader() {
  return [this](const program::ShaderModule& module) { return loaded_.load_shader(module); };
}

std::shared_ptr<const LiveProgram::Instance> LiveProgram::add_instance(std::vector<int64_t> symbols) {
  runtime::LoadedPlan loaded = loaded_.load_plan(planner_.plan(symbols, shader_loader()), planner_.results(symbols));
  const int magnitude = magnitude_of(*loaded.plan);
  const auto instance = std::make_shared<const Instance>(Instance{std::move(symbols), std::move(loaded), magnitude});
  const std::scoped_lock lock(mutex_);
  return instances_.insert(instance->symbols, instance, instance->loaded.plan->dispatches.size());
}

std::shared_ptr<const LiveProgram::Instance> LiveProgram::instance_for(const program::RunFacts& facts) {
  auto symbols = symbols_for(program(), facts);
  return symbols ? instance_at(*std::move(symbols)) : nullptr;
}

std::shared_ptr<const LiveProgram::Instance> LiveProgram::instance_at(std::vector<int64_t> symbols) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto* cached = instances_.find(symbols)) return *cached;
  }
  return passes_guards(program(), symbols) ? add_instance(std::move(symbols)) : nullptr;
}

// A language model's sizes grow by one token in each run. Once they have taken the same step twice, they will probably
// take it again.
std::optional<std::vector<int64_t>> LiveProgram::predict_after(const Instance& instance) {
  const std::vector<int64_t>& now = instance.symbols;
  const std::scoped_lock lock(mutex_);
  if (now == last_symbols_) return std::nullopt;
  last_symbols_.resize(now.size());
  std::vector<int64_t> step(now.size());
  std::vector<int64_t> next(now.size());
  bool is_growing = true;
  for (size_t i = 0; i < now.size() && is_growing; ++i) {
    if (now[i] == last_symbols_[i]) {
      next[i] = now[i];
      continue;
    }
    // Programs assume that a free size is from 1 to 2^31 - 1.
    is_growing = last_symbols_[i] > 0 && last_symbols_[i] < now[i] && now[i] < INT32_MAX / 2;
    step[i] = is_growing ? now[i] - last_symbols_[i] : 0;
    next[i] = now[i] + step[i];
  }
  last_symbols_ = now;
  const bool is_steady = is_growing && step == last_step_;
  last_step_ = std::move(step);
  return is_steady ? std::optional(next) : std::nullopt;
}

void LiveProgram::run(const Instance& instance, std::span<const runtime::Argument> inputs,
                      const OutputAllocator& allocate_result, const TracePoint& point) {
  std::vector<runtime::Handle> results(program().results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!program().results[i].passed_input)
      results[i] = allocate_result(i, program().results[i].type, instance.loaded.results[i].shape);
  }
  if (const auto options = point.options())
    return run_traced(options->trial ? *on_trial(instance, options->trial) : instance, inputs, results, point,
                      *options);
  const auto predicted = predict_after(instance);
  std::shared_ptr<const Instance> next;
  const auto plan_next = [&]() noexcept -> const runtime::LoadedPlan* {
    try {
      next = instance_at(*predicted);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a run at those sizes would report it.
    }
    return next ? &next->loaded : nullptr;
  };
  loaded_.run(instance.loaded, inputs, results, {},
              predicted ? plan_next : std::function<const runtime::LoadedPlan*()>());
  if (compiles_ahead_) compile_ahead(instance);
}

// This changes no choice of a variant, so results are the same whether or not it has finished.
void LiveProgram::compile_ahead(const Instance& instance) {
  const uint64_t bit = uint64_t{1} << instance.magnitude;
  if ((compiled_ahead_.fetch_or(bit) & bit) != 0) return;
  const auto add_shaders = [this, symbols = instance.symbols] {
    for (const compiler::Planner::MissingShader& missing : planner_.missing_nearby(symbols))
      background_.add([this, missing] { planner_.write_shader(missing, shader_loader()); });
  };
  background_.add(add_shaders, kPauseBeforeCompilingAhead);
}

std::vector<program::Plan> LiveProgram::plan_each_variant(const Instance& instance, size_t most) {
  ir::Evaluator sizes(instance.symbols);
  size_t ranks = 0;
  for (const program::Dispatch& dispatch : instance.loaded.plan->dispatches)
    ranks = std::max(ranks, planner_.node(dispatch.node).kernel().variants(sizes).size());
  std::vector<program::Plan> plans(std::min(ranks, most));
  parallel_for(plans.size(),
               [&](size_t rank) { plans[rank] = planner_.plan_variants(rank, instance.symbols, shader_loader()); });
  return plans;
}

std::shared_ptr<const LiveProgram::Instance> LiveProgram::on_trial(const Instance& usual,
                                                                   const std::shared_ptr<const TuningTable>& table) {
  if (const std::scoped_lock lock(mutex_); last_trial_.table == table && last_trial_.instance->symbols == usual.symbols)
    return last_trial_.instance;
  program::Plan plan = planner_.plan(usual.symbols, shader_loader(), table.get());
  auto instance = std::make_shared<const Instance>(
      Instance{usual.symbols, loaded_.load_plan(std::move(plan), usual.loaded.results)});
  const std::scoped_lock lock(mutex_);
  last_trial_ = {table, instance};
  return instance;
}

void LiveProgram::run_traced(const Instance& instance, std::span<const runtime::Argument> inputs,
                             std::span<const runtime::Handle> results, const TracePoint& point,
                             const Trace::Options& options) {
  const std::vector<program::Plan> alternatives =
      options.variant_times ? plan_each_variant(instance, options.detail.variants) : std::vector<program::Plan>();
  Trace::Run run{.partition = point.partition, .stage = point.stage, .start = Trace::Clock::now()};
  runtime::RunRecord record =
      loaded_.run(instance.loaded, inputs, results, {options.times || options.variant_times, alternatives});
  run.end = Trace::Clock::now();
  run.dispatch_ends = std::move(record.dispatch_ends);

  const runtime::PlanPtr& plan = *record.plan;
  point.trace->add_run(std::move(run), options.variant_times ? nullptr : plan, [&] {
    program::Report report = compiler::describe(planner_, *plan, instance.symbols, options.detail);
    add_variant_times(report, alternatives, record.alternatives);
    return report;
  });
}

}  // namespace pumice::engine
