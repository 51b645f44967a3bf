#include "engine/program.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/dump.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/stats.h"
#include "compiler/schedule.h"
#include "ir/print.h"
#include "runtime/memory/temporary.h"
#include "runtime/trace/profiler.h"

namespace pumice::runtime {
namespace {

void dump_guards(const ops::Interface& interface) {
  std::string text;
  for (const ir::Expr& guard : interface.guards) text += fmt::format("guard {}\n", to_string(guard));
  dump("guards.txt", fmt::format("{}{}\n", text, fmt::join(interface.pins, "\n")));
}

}  // namespace

Program::Program(Session& session, ops::Lowered lowered, const Widener& widener, const RunFacts& facts, bool is_first)
    : session_(session),
      widening_rounds_(widener.rounds()),
      graph_(std::move(lowered.graph)),
      interface_(std::move(lowered.interface)),
      next_stage_(std::move(lowered.next_stage)),
      first_shapes_(facts.shapes),
      instances_(kCachedPlans, kCachedSteps) {
  if (dumping()) dump_guards(interface_);
  widener.optimize(graph_, session.profile(), session.options());
  of_each_size_ = tensors_of_each_size(graph_);

  const std::vector<int> levels = passes::schedule(graph_);
  std::vector<const CompiledNode*> all;
  std::vector<ir::TensorId> weights;
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    const CompiledNode& launch =
        launches_.emplace_back(kernels::Target{graph_, graph_.nodes[i], session.profile()}, levels[i]);
    all.push_back(&launch);
    if (graph_.tensors[launch.node().output].is_known()) continue;
    every_run_.push_back(&launch);
    std::ranges::copy_if(launch.inputs(), std::back_inserter(weights),
                         [&](ir::TensorId id) { return graph_.tensors[id].is_known(); });
  }
  std::ranges::stable_sort(every_run_, {}, &CompiledNode::level);
  // Shaders compile while the weights travel.
  const std::vector<int64_t> symbols = *symbols_for(facts);
  parallel_for(2, [&](size_t task) {
    ir::Evaluator sizes(symbols);
    if (task == 0) weights_ = session.constants().provide(graph_, all, weights);
    if (task == 1) planner(/*looks_ahead=*/!is_first).compile(all, choose_dispatches(all, sizes), sizes);
  });
  for (ir::Tensor& tensor : graph_.tensors) tensor.contents.reset();

  for (const ops::Result& result : interface_.results) {
    if (const auto* id = std::get_if<ir::TensorId>(&result)) result_of_tensor_[*id] = hints_.size();
    hints_.push_back(std::make_shared<FetchHint>());
  }
  find_caches();
  ++stats().programs_built;
}

bool Program::checks_ranges() const {
  return std::ranges::any_of(graph_.nodes, [&](const ir::Node& node) {
    return !node.narrowings.empty() || !graph_.tensors[node.output].narrowings.empty();
  });
}

void Program::find_caches() {
  const std::vector<std::vector<int>> consumers = graph_.consumers();
  for (const CompiledNode* launch : every_run_) {
    const ir::TensorId past = graph_.tensors[launch->node().output].continues;
    if (past < 0 || graph_.tensors[past].role != ir::Role::kInput || consumers[past].size() != 1) continue;
    const auto result = result_of_tensor_.find(graph_.home_of(launch->node().output));
    if (result != result_of_tensor_.end() && std::ranges::count(launch->inputs(), past) != 0)
      caches_.push_back({static_cast<size_t>(past), result->second, launch});
  }
}

int Program::count_overlaps(Handle result, int64_t bytes, std::span<const Argument> inputs) const {
  int count = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].data < result + bytes &&
        result < inputs[i].data + byte_count(graph_.tensors[i].type, inputs[i].shape))
      ++count;
  }
  return count;
}

bool Program::are_caches_in_place(const Instance& instance, std::span<const Argument> inputs,
                                  std::span<const Handle> results) const {
  return instance.plan_in_place && std::ranges::all_of(caches_, [&](const Cache& cache) {
           const auto& [shape, data] = inputs[cache.input];
           return data == results[cache.result] && shape == instance.result_shapes[cache.result] &&
                  count_overlaps(data, byte_count(graph_.tensors[cache.input].type, shape), inputs) == 1;
         });
}

ir::DataType Program::type_of_result(size_t index) const {
  const ops::Result& result = interface_.results[index];
  if (const auto* host = std::get_if<ops::HostTensor>(&result)) return host->type;
  const auto* passed = std::get_if<ops::PassedInput>(&result);
  return graph_.tensors[passed ? passed->index : std::get<ir::TensorId>(result)].type;
}

std::optional<std::vector<int64_t>> Program::symbols_for(const RunFacts& facts) const {
  std::vector<int64_t> symbols;
  for (size_t i = 0; i < first_shapes_.size(); ++i) {
    if (facts.shapes[i].size() != first_shapes_[i].size()) return std::nullopt;
    symbols.insert(symbols.end(), facts.shapes[i].begin(), facts.shapes[i].end());
  }
  for (const size_t input : interface_.host_inputs) {
    if (facts.shapes[input] != first_shapes_[input]) return std::nullopt;
    const ir::DataType type = graph_.tensors[input].type;
    const std::vector<std::byte> bytes = facts.read_input(input);
    for (size_t at = 0; at < bytes.size(); at += byte_size(type))
      symbols.push_back(ir::Scalar::read(type, &bytes[at]).bits());
  }
  return symbols;
}

std::shared_ptr<const Program::Instance> Program::instance_for(const RunFacts& facts) {
  const auto symbols = symbols_for(facts);
  if (!symbols) return nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto* recent = instances_.find(*symbols)) return *recent;
  }
  ir::Evaluator values(*symbols);
  if (!std::ranges::all_of(interface_.guards, [&](const ir::Expr& guard) { return values(guard).integer != 0; }))
    return nullptr;
  const auto instance = std::make_shared<const Instance>(instantiate(*symbols, facts));
  const std::scoped_lock lock(mutex_);
  return instances_.insert(*symbols, instance, instance->plan->steps.size());
}

Program::Instance Program::instantiate(std::vector<int64_t> symbols, const RunFacts& facts) const {
  Instance instance{.symbols = std::move(symbols)};
  ir::Evaluator values(instance.symbols);
  instance.plan = std::make_shared<const Plan>(planner(/*looks_ahead=*/true).plan(every_run_, values));
  if (!caches_.empty()) {
    Plan in_place = *instance.plan;
    std::erase_if(in_place.steps,
                  [&](const Plan::Step& step) { return std::ranges::count(caches_, step.launch, &Cache::copy) != 0; });
    instance.plan_in_place = std::make_shared<const Plan>(std::move(in_place));
  }
  for (const ops::Result& result : interface_.results) {
    std::vector<std::byte>& bytes = instance.host_results.emplace_back();
    if (const auto* id = std::get_if<ir::TensorId>(&result)) {
      instance.result_shapes.push_back(values(graph_.tensors[*id].shape));
    } else if (const auto* passed = std::get_if<ops::PassedInput>(&result)) {
      instance.result_shapes.push_back(facts.shapes[passed->index]);
    } else {
      const auto& host = std::get<ops::HostTensor>(result);
      instance.result_shapes.push_back(host.shape);
      bytes.resize(host.elements.size() * byte_size(host.type));
      for (size_t i = 0; i < host.elements.size(); ++i)
        values(host.elements[i]).write(host.type, &bytes[i * byte_size(host.type)]);
    }
  }
  return instance;
}

void Program::run(const Instance& instance, std::span<const Argument> inputs, const OutputAllocator& allocate_result) {
  std::vector<Handle> results(interface_.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!std::holds_alternative<ops::PassedInput>(interface_.results[i]))
      results[i] = allocate_result(i, instance.result_shapes[i]);
  }
  const auto& plan = are_caches_in_place(instance, inputs, results) ? instance.plan_in_place : instance.plan;
  if (Journal* journal = Journal::listener()) {
    Journal::Run run{.start = Journal::Clock::now()};
    run.microseconds = run_on_device(instance, plan, inputs, results, journal->wants_times());
    run.end = Journal::Clock::now();
    journal->add_run(plan, [&] { return describe(instance, *plan, inputs); }, std::move(run));
  } else {
    run_on_device(instance, plan, inputs, results, /*is_timed=*/false);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!instance.host_results[i].empty()) session_.gpu().heap().upload(results[i], instance.host_results[i]);
  }
}

Journal::Program Program::describe(const Instance& instance, const Plan& plan, std::span<const Argument> inputs) const {
  ir::Evaluator sizes(instance.symbols);
  Journal::Program program{.pins = interface_.pins, .plan = report_of(plan, graph_, sizes)};
  for (const Argument& input : inputs) program.input_shapes.push_back(input.shape);
  for (const ir::Expr& guard : interface_.guards) program.guards.push_back(to_string(guard));
  return program;
}

std::vector<double> Program::run_on_device(const Instance& instance, const std::shared_ptr<const Plan>& plan,
                                           std::span<const Argument> inputs, std::span<const Handle> results,
                                           bool is_timed) {
  if (plan->steps.empty()) return {};
  const auto input_bytes = [&](size_t i) { return byte_count(graph_.tensors[i].type, inputs[i].shape); };
  TensorHeap& heap = session_.gpu().heap();
  // An output that shares memory with an input is written elsewhere first, since kernels read and write in any order.
  struct Detour {
    Temporary through;
    Handle to;
    int64_t bytes;
  };
  std::vector<Detour> detours;
  const Session::BorrowedFrame frame = session_.borrow_frame();

  std::vector<uint64_t> table;
  for (const ir::TensorId id : plan->table) {
    if (graph_.tensors[id].role == ir::Role::kInput) {
      table.push_back(frame->transfers().read(inputs[id].data, input_bytes(id)).address());
    } else {
      const size_t index = result_of_tensor_.at(id);
      const Handle result = results[index];
      const int64_t bytes = byte_count(graph_.tensors[id].type, instance.result_shapes[index]);
      const bool is_cache = plan == instance.plan_in_place && std::ranges::count(caches_, index, &Cache::result) != 0;
      const bool overlaps = !is_cache && count_overlaps(result, bytes, inputs) != 0;
      if (overlaps) detours.push_back({Temporary(session_, bytes), result, bytes});
      table.push_back(overlaps ? frame->transfers().write(detours.back().through.handle(), bytes, nullptr).address()
                               : frame->transfers().write(result, bytes, hints_[index]).address());
    }
    if (table.back() % kTensorAlignment != 0)
      reject("a tensor on the device must be aligned to {} bytes", kTensorAlignment);
  }

  std::vector<double> microseconds;
  if (is_timed) {
    microseconds = frame->run_timed(*plan, table);
  } else {
    frame->run(plan, table);
  }
  if (profiling() && plan == instance.plan)
    std::call_once(profiled_,
                   [&] { write_profile(planner(/*looks_ahead=*/false), every_run_, instance.symbols, *frame, table); });
  for (const Detour& detour : detours) heap.copy(detour.to, detour.through.handle(), detour.bytes);
  return microseconds;
}

}  // namespace pumice::runtime
