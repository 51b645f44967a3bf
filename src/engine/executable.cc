#include "engine/executable.h"

#include <algorithm>
#include <exception>
#include <map>
#include <random>
#include <utility>

#include "base/error.h"
#include "engine/model_constants.h"
#include "ops/rng_state.h"
#include "runtime/temporary.h"

namespace pumice::engine {
namespace {

using program::RunFacts;
using runtime::Argument;
using runtime::Handle;
using runtime::Temporary;

constexpr size_t kMaxNodes = 250'000;  // The largest language models have a tenth of that.

// Thrown when compiling ahead of the first run turns out to need the contents of an input.
struct NoRunYet : std::exception {};

// An input is downloaded once, however many programs ask for it.
RunFacts facts_of(runtime::TensorHeap& heap, const ops::Stage& stage, std::span<const Argument> inputs) {
  RunFacts facts{
      .read_input = [&heap, &stage, inputs, read = std::map<size_t, std::vector<std::byte>>()](size_t i) mutable {
        if (const auto known = read.find(i); known != read.end()) return known->second;
        std::vector<std::byte> bytes(byte_count(stage.inputs[i].type, inputs[i].shape));
        heap.download(bytes, inputs[i].data);
        return read[i] = std::move(bytes);
      }};
  facts.shapes.reserve(inputs.size());
  for (const Argument& input : inputs) facts.shapes.push_back(input.shape);
  return facts;
}

// The inputs of a later stage. Those that an earlier stage computed live until no stage needs them any more.
struct StageInputs {
  std::vector<Argument> arguments;
  std::vector<std::shared_ptr<const Temporary>> owners;  // Null for the model's inputs. Empty if all are.
};

// Finds or allocates the memory for the results of a program that has a next stage.
StageInputs place_results(runtime::SessionMemory& memory, const program::Program& program,
                          const LiveProgram::Instance& instance, std::span<const Argument> inputs,
                          std::span<const std::shared_ptr<const Temporary>> owners) {
  StageInputs next;
  for (size_t i = 0; i < program.results.size(); ++i) {
    if (const auto passed = program.results[i].passed_input) {
      next.owners.push_back(owners.empty() ? nullptr : owners[*passed]);
      next.arguments.push_back(inputs[*passed]);
    } else {
      const std::vector<int64_t>& shape = instance.loaded.results[i].shape;
      next.owners.push_back(std::make_shared<const Temporary>(memory, byte_count(program.results[i].type, shape)));
      next.arguments.push_back({shape, next.owners.back()->handle()});
    }
  }
  return next;
}

}  // namespace

Executable::Executable(std::shared_ptr<Session> session, ops::Model model, ExecutableSettings settings)
    : session_(std::move(session)),
      partition_(session_->programs().add_partition()),
      widener_(settings.half_precision) {
  if (model.nodes.size() > kMaxNodes) {
    fail(Fault::kUnsupported, "a graph of {} nodes is above Pumice's limit of {}", model.nodes.size(), kMaxNodes);
  }
  if (ops::add_rng_state_input(model)) {
    std::random_device source;
    entropy_ = std::uniform_int_distribution<uint64_t>()(source);
  }
  first_stage_ = std::make_shared<const ops::Stage>(ops::first_stage(std::move(model)));
  const std::shared_ptr<LiveProgram> live = settings.compiles_only_when_asked ? nullptr : compile_if_fixed();
  if (live && !live->next_stage() && !live->program().checks_ranges &&
      std::ranges::all_of(first_stage_->inputs, &ops::Input::shape_is_enforced)) {
    // No run can need another program, so the weights need no copy on the host.
    only_program_ = live;
    first_stage_ = std::make_shared<const ops::Stage>(ops::first_stage({.inputs = first_stage_->inputs}));
    return;
  }
  keep_constants(*first_stage_->model);
  if (live) session_->programs().insert({partition_, first_stage_->identity}, live);
}

Executable::~Executable() { session_->programs().erase(partition_); }

std::shared_ptr<LiveProgram> Executable::compile_if_fixed() {
  RunFacts facts{.read_input = [](size_t) -> std::vector<std::byte> { throw NoRunYet(); }};
  for (const ops::Input& input : first_stage_->inputs) {
    const auto shape = input.fixed_shape();
    if (!shape) return nullptr;
    facts.shapes.push_back(*shape);
  }
  try {
    const Match match = build(*first_stage_, facts);
    match.program->prepare(*match.instance);
    return match.program;
  } catch (const NoRunYet&) {  // NOLINT(bugprone-empty-catch): the program depends on an input's contents.
  } catch (const Error& error) {
    // Bad shapes are left for a run to report. This partition may be in a branch that no run takes.
    if (error.fault() != Fault::kInvalidArgument) throw;
  }
  return nullptr;
}

Executable::Match Executable::compile_for(RunFacts facts) {
  if (entropy_) facts.shapes.emplace_back(ops::kRngStateShape.begin(), ops::kRngStateShape.end());
  return find_or_build(*first_stage_, facts);
}

void Executable::compile_for(const std::map<std::string, int64_t>& sizes) {
  RunFacts facts{.read_input = [](size_t) -> std::vector<std::byte> { throw NoRunYet(); }};
  for (ops::Input input : first_stage_->inputs) {
    if (!input.shape) return;
    for (ops::DeclaredAxis& axis : *input.shape) {
      const auto* name = std::get_if<std::string>(&axis);
      if (name && sizes.contains(*name)) axis = sizes.at(*name);
    }
    const auto shape = input.fixed_shape();
    if (!shape) return;
    facts.shapes.push_back(*shape);
  }
  try {
    find_or_build(*first_stage_, facts);
  } catch (const NoRunYet&) {  // NOLINT(bugprone-empty-catch): the program depends on an input's contents.
  }
}

std::optional<ops::RngState> Executable::next_rng_state() {
  return entropy_ ? std::optional(ops::RngState{runs_++, *entropy_}) : std::nullopt;
}

Executable::Match Executable::build(const ops::Stage& stage, const RunFacts& facts) {
  const auto live = std::make_shared<LiveProgram>(*session_, stage, facts, widener_);
  return {live, live->instance_for(facts)};
}

Executable::Match Executable::find(const ops::Stage& stage, const RunFacts& facts) {
  if (only_program_) {
    Match match{only_program_, only_program_->instance_for(facts)};
    ensure(match.instance != nullptr, "ORT enforces the fixed shapes of a model's inputs");
    return match;
  }
  Match match;
  match.program = session_->programs().find({partition_, stage.identity}, [&](LiveProgram& candidate) {
    match.instance = candidate.instance_for(facts);
    return match.instance != nullptr;
  });
  return match;
}

Executable::Match Executable::find_or_build(const ops::Stage& stage, const RunFacts& facts) {
  if (Match match = find(stage, facts); match.program) return match;
  // Threads that meet new sizes together build their program once.
  const std::scoped_lock building(build_mutex_);
  if (Match match = find(stage, facts); match.program) return match;
  Match match = build(stage, facts);
  session_->programs().insert({partition_, stage.identity}, match.program);
  return match;
}

bool Executable::widen(const LiveProgram& program, const runtime::DoesNotFitHalf& failure) {
  const std::scoped_lock building(build_mutex_);
  if (program.widening_rounds() != widener_.rounds()) return false;
  widener_.widen(failure.findings);
  session_->programs().erase(partition_);
  return true;
}

void Executable::run_until_all_fit(const ops::Stage& stage, std::span<const Argument> inputs, bool& has_warned,
                                   const auto& attempt) {
  const RunFacts facts = facts_of(session_->gpu().heap(), stage, inputs);
  // `match` keeps the failed program alive while the next is built, so most of the weights are still on the device.
  for (Match match;;) {
    match = find_or_build(stage, facts);
    try {
      return attempt(*match.program, *match.instance);
    } catch (const runtime::DoesNotFitHalf& failure) {
      const bool has_widened = widen(*match.program, failure) && !failure.findings.empty();
      if (has_widened && !std::exchange(has_warned, true)) session_->warn(failure.warning());
    }
  }
}

void Executable::run_stages(std::span<const Argument> inputs, const OutputAllocator& allocate_output,
                            TracePoint point) {
  std::vector<Handle> outputs;  // A second attempt gets the same ones.
  const OutputAllocator allocate_once = [&](size_t index, ir::DataType type, std::span<const int64_t> shape) {
    if (index == outputs.size()) outputs.push_back(allocate_output(index, type, shape));
    return outputs[index];
  };
  std::shared_ptr<const ops::Stage> stage = first_stage_;
  StageInputs carried;
  bool has_warned = false;
  while (true) {
    std::shared_ptr<const ops::Stage> next;
    run_until_all_fit(*stage, inputs, has_warned, [&](LiveProgram& live, const LiveProgram::Instance& instance) {
      next = live.next_stage();
      if (!next) return live.run(instance, inputs, allocate_once, point);
      StageInputs results = place_results(session_->memory(), live.program(), instance, inputs, carried.owners);
      live.run(
          instance, inputs, [&](size_t i, ir::DataType, std::span<const int64_t>) { return results.arguments[i].data; },
          point);
      carried = std::move(results);
    });
    if (!next) return;
    inputs = carried.arguments;
    stage = std::move(next);
    session_->programs().reserve(partition_, ++point.stage + 1);
  }
}

void Executable::run(std::span<const Argument> inputs, const OutputAllocator& allocate_output, TracePoint point) {
  if (!entropy_) return run_stages(inputs, allocate_output, point);
  const ops::RngState rng_state = *next_rng_state();
  const Temporary on_device(session_->memory(), sizeof(rng_state));
  session_->gpu().heap().upload(on_device.handle(), std::as_bytes(std::span(&rng_state, 1)));
  std::vector<Argument> all(inputs.begin(), inputs.end());
  all.push_back({{ops::kRngStateShape.begin(), ops::kRngStateShape.end()}, on_device.handle()});
  run_stages(all, allocate_output, point);
}

}  // namespace pumice::engine
