#include "engine/executable.h"

#include <algorithm>
#include <exception>
#include <map>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/program.h"
#include "ops/draws.h"
#include "runtime/memory/spilled_constant.h"
#include "runtime/memory/temporary.h"

namespace pumice::runtime {
namespace {

constexpr size_t kMaxNodes = 250'000;  // The largest language models have a tenth of that.

struct NoRunYet : std::exception {};

void collect_constants(const ops::Model& model, std::vector<const ir::Constant*>& constants) {
  for (const auto& [name, constant] : model.constants) constants.push_back(constant.get());
  for (const ops::Node& node : model.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<ops::ModelPtr>(&attribute)) collect_constants(**body, constants);
    }
  }
}

void park_constants(const ops::Model& model) {
  std::vector<const ir::Constant*> constants;
  collect_constants(model, constants);
  parallel_for(constants.size(), [&](size_t i) { park(*constants[i]); });
}

// An input is downloaded once, however many programs ask for it.
RunFacts facts_of(TensorHeap& heap, const ops::Stage& stage, std::span<const Argument> inputs) {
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

// The inputs of a stage. Those that an earlier stage computed last until no later one needs them.
struct Carried {
  std::vector<Argument> arguments;
  std::vector<std::shared_ptr<const Temporary>> owners;  // Null for the model's inputs. Empty if all are.
};

// Runs a program that has a next stage.
Carried run_ahead(Session& session, Program& program, const Program::Instance& instance,
                  std::span<const Argument> inputs, std::span<const std::shared_ptr<const Temporary>> owners) {
  Carried next;
  for (size_t i = 0; i < instance.result_shapes.size(); ++i) {
    const std::vector<int64_t>& shape = instance.result_shapes[i];
    if (const auto* passed = std::get_if<ops::PassedInput>(&program.interface().results[i])) {
      next.owners.push_back(owners.empty() ? nullptr : owners[passed->index]);
      next.arguments.push_back(inputs[passed->index]);
    } else {
      next.owners.push_back(std::make_shared<const Temporary>(session, byte_count(program.type_of_result(i), shape)));
      next.arguments.push_back({shape, next.owners.back()->handle()});
    }
  }
  program.run(instance, inputs, [&](size_t i, std::span<const int64_t>) { return next.arguments[i].data; });
  return next;
}

}  // namespace

struct Executable::Match {
  std::shared_ptr<Program> program;
  std::shared_ptr<const Program::Instance> instance;
};

Executable::Executable(std::shared_ptr<Session> session, ops::Model model)
    : session_(std::move(session)), partition_(session_->programs().add_partition()) {
  if (model.nodes.size() > kMaxNodes) {
    fail(Fault::kUnsupported, "a graph of {} nodes is above Pumice's limit of {}", model.nodes.size(), kMaxNodes);
  }
  if (ops::add_draw_input(model)) {
    std::random_device source;
    entropy_ = std::uniform_int_distribution<uint64_t>()(source);
  }
  first_stage_ = std::make_shared<const ops::Stage>(ops::first_stage(std::move(model)));
  const std::shared_ptr<Program> program = compile_if_fixed();
  if (program && !program->next_stage() && !program->checks_ranges() &&
      std::ranges::all_of(first_stage_->inputs, &ops::Input::shape_is_enforced)) {
    // No run can need another program, so the weights need no copy on the host.
    only_program_ = program;
    first_stage_ = std::make_shared<const ops::Stage>(ops::first_stage({.inputs = first_stage_->inputs}));
    return;
  }
  park_constants(*first_stage_->model);
  if (program) session_->programs().insert({partition_, first_stage_->identity}, program);
}

Executable::~Executable() { session_->programs().erase(partition_); }

std::shared_ptr<Program> Executable::compile_if_fixed() {
  RunFacts facts{.read_input = [](size_t) -> std::vector<std::byte> { throw NoRunYet(); }};
  for (const ops::Input& input : first_stage_->inputs) {
    const auto shape = input.fixed_shape();
    if (!shape) return nullptr;
    facts.shapes.push_back(*shape);
  }
  try {
    const Match match = build(*first_stage_, facts);
    session_->borrow_frame()->prepare(match.instance->plan);
    return match.program;
  } catch (const NoRunYet&) {  // NOLINT(bugprone-empty-catch): the program depends on an input's contents.
  } catch (const Error& error) {
    // Bad shapes are left for a run to report. This partition may be in a branch that none takes.
    if (error.fault() != Fault::kInvalidArgument) throw;
  }
  return nullptr;
}

Executable::Match Executable::build(const ops::Stage& stage, const RunFacts& facts) {
  const bool is_first = !session_->programs().contains({partition_, stage.identity});
  // By reference, since a copy of the reader would download the inputs again.
  ops::Lowered lowered = ops::lower(stage, facts.shapes, std::cref(facts.read_input));
  Match match{std::make_shared<Program>(*session_, std::move(lowered), widener_, facts, is_first)};
  match.instance = match.program->instance_for(facts);
  ensure(match.instance != nullptr, "a run passes the guards of the program built for it");
  return match;
}

Executable::Match Executable::find(const ops::Stage& stage, const RunFacts& facts) {
  if (only_program_) {
    Match match{only_program_, only_program_->instance_for(facts)};
    ensure(match.instance != nullptr, "ORT enforces the fixed shapes of a model's inputs");
    return match;
  }
  Match match;
  match.program = session_->programs().find({partition_, stage.identity}, [&](Program& program) {
    match.instance = program.instance_for(facts);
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

bool Executable::widen(const Program& program, const DoesNotFitHalf& failure) {
  const std::scoped_lock building(build_mutex_);
  if (program.widening_rounds() != widener_.rounds()) return false;
  widener_.widen(failure);
  session_->programs().erase(partition_);
  return true;
}

void Executable::run_until_all_fit(const ops::Stage& stage, std::span<const Argument> inputs, bool& has_warned,
                                   const auto& attempt) {
  const RunFacts facts = facts_of(session_->gpu().heap(), stage, inputs);
  // The narrower program lives until the wider one has been built, which so finds most of its weights on the device.
  for (Match match;;) {
    match = find_or_build(stage, facts);
    try {
      return attempt(*match.program, *match.instance);
    } catch (const DoesNotFitHalf& failure) {
      const bool has_widened = widen(*match.program, failure) && !failure.findings.empty();
      if (has_widened && !std::exchange(has_warned, true)) session_->warn(failure.warning());
    }
  }
}

void Executable::run_stages(std::span<const Argument> inputs, const OutputAllocator& allocate_output) {
  std::vector<Handle> outputs;  // A second attempt asks for them again.
  const OutputAllocator allocate_once = [&](size_t index, std::span<const int64_t> shape) {
    if (index == outputs.size()) outputs.push_back(allocate_output(index, shape));
    return outputs[index];
  };
  std::shared_ptr<const ops::Stage> stage = first_stage_;
  Carried carried;
  bool has_warned = false;
  for (size_t stages = 1;;) {
    std::shared_ptr<const ops::Stage> next;
    run_until_all_fit(*stage, inputs, has_warned, [&](Program& program, const Program::Instance& instance) {
      next = program.next_stage();
      if (!next) return program.run(instance, inputs, allocate_once);
      carried = run_ahead(*session_, program, instance, inputs, carried.owners);
    });
    if (!next) return;
    inputs = carried.arguments;
    stage = std::move(next);
    session_->programs().reserve(partition_, ++stages);
  }
}

void Executable::run(std::span<const Argument> inputs, const OutputAllocator& allocate_output) {
  if (!entropy_) return run_stages(inputs, allocate_output);
  const ops::Draw draw{runs_++, *entropy_};
  const Temporary on_device(*session_, sizeof(draw));
  session_->gpu().heap().upload(on_device.handle(), std::as_bytes(std::span(&draw, 1)));
  std::vector<Argument> all(inputs.begin(), inputs.end());
  all.push_back({{ops::kDrawShape.begin(), ops::kDrawShape.end()}, on_device.handle()});
  run_stages(all, allocate_output);
}

}  // namespace pumice::runtime
