#include "runtime/executable.h"

#include <algorithm>
#include <exception>
#include <random>
#include <shared_mutex>

#include "base/error.h"
#include "base/parallel.h"
#include "ops/draws.h"
#include "runtime/parked_constant.h"
#include "runtime/program.h"
#include "runtime/temporary.h"

namespace pumice::runtime {
namespace {

constexpr size_t kProgramsPerStage = 64;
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

}  // namespace

// The part of a model that runs without the host looking at anything that the device computes.
class Executable::Stage {
 public:
  Stage(Session& session, ops::Model model) : session_(session), model_(std::move(model)) {}

  // What follows a program depends on its guards, so the stages of a model form a tree.
  struct Branch {
    Branch(Session& session, ops::Lowered lowered, const RunFacts& facts, bool is_first)
        : program(session, std::move(lowered.graph), std::move(lowered.interface), facts, is_first),
          next(lowered.next_stage ? std::make_unique<Stage>(session, *std::move(lowered.next_stage)) : nullptr) {}

    Program program;
    std::unique_ptr<Stage> next;
  };
  struct Match {
    std::shared_ptr<Branch> branch;
    std::shared_ptr<const Program::Instance> instance;
  };

  void compile_if_fixed() {
    RunFacts facts{.read_input = [](size_t) -> std::vector<std::byte> { throw NoRunYet(); }};
    for (const ops::Input& input : model_.inputs) {
      const auto shape = input.fixed_shape();
      if (!shape) return;
      facts.shapes.push_back(*shape);
    }
    try {
      const Match match = find_or_build(facts);
      session_.borrow_frame()->prepare(match.instance->plan);
      // No run can need another program, so the weights need no copy on the host.
      if (!match.branch->next && std::ranges::all_of(model_.inputs, &ops::Input::shape_is_enforced)) {
        model_ = {.inputs = model_.inputs};
        is_final_ = true;
      }
    } catch (const NoRunYet&) {  // NOLINT(bugprone-empty-catch): the program depends on an input's contents.
    } catch (const Error& error) {
      // Bad shapes are left for a run to report. This partition may be in a branch that none takes.
      if (error.fault() != Fault::kInvalidArgument) throw;
    }
  }

  void park_constants() const {
    std::vector<const ir::Constant*> constants;
    collect_constants(model_, constants);
    parallel_for(constants.size(), [&](size_t i) { park(*constants[i]); });
  }

  void run(std::span<const Argument> inputs, const OutputAllocator& allocate_output) {
    TensorHeap& heap = session_.gpu().heap();
    RunFacts facts{.read_input = [&](size_t i) {
      std::vector<std::byte> bytes(byte_count(model_.inputs[i].type, inputs[i].shape));
      heap.download(bytes, inputs[i].data);
      return bytes;
    }};
    facts.shapes.reserve(inputs.size());
    for (const Argument& input : inputs) facts.shapes.push_back(input.shape);
    const auto [branch, instance] = find_or_build(facts);
    Program& program = branch->program;
    if (!branch->next) return program.run(*instance, inputs, allocate_output);

    std::vector<Temporary> temporaries;
    std::vector<Argument> carried;
    for (size_t i = 0; i < instance->result_shapes.size(); ++i) {
      const std::vector<int64_t>& shape = instance->result_shapes[i];
      const auto* passed = std::get_if<ops::PassedInput>(&program.interface().results[i]);
      if (!passed) temporaries.emplace_back(session_, byte_count(program.type_of_result(i), shape));
      carried.push_back({shape, passed ? inputs[passed->index].data : temporaries.back().handle()});
    }
    program.run(*instance, inputs, [&](size_t i, std::span<const int64_t>) { return carried[i].data; });
    branch->next->run(carried, allocate_output);
  }

 private:
  std::optional<Match> find(const RunFacts& facts) {
    const std::shared_lock lock(branches_mutex_);
    for (const auto& branch : branches_) {
      if (auto instance = branch->program.instance_for(facts)) return Match{branch, std::move(instance)};
    }
    return std::nullopt;
  }

  Match find_or_build(const RunFacts& facts) {
    if (auto match = find(facts)) return *std::move(match);
    // Threads that meet new sizes together build their program once.
    const std::scoped_lock building(build_mutex_);
    if (auto match = find(facts)) return *std::move(match);
    ensure(!is_final_, "ORT enforces the fixed shapes of a model's inputs");
    auto branch = std::make_shared<Branch>(session_, ops::lower(model_, facts.shapes, facts.read_input), facts,
                                           branches_.empty());
    {
      const std::unique_lock lock(branches_mutex_);
      if (branches_.size() == kProgramsPerStage) branches_.pop_back();
      branches_.insert(branches_.begin(), branch);
    }
    auto instance = branch->program.instance_for(facts);
    ensure(instance != nullptr, "a run passes the guards of the program built for it");
    return {std::move(branch), std::move(instance)};
  }

  Session& session_;
  ops::Model model_;
  bool is_final_ = false;
  std::mutex build_mutex_;
  std::shared_mutex branches_mutex_;
  std::vector<std::shared_ptr<Branch>> branches_;  // The newest first.
};

Executable::Executable(std::shared_ptr<Session> session, ops::Model model) : session_(std::move(session)) {
  if (model.nodes.size() > kMaxNodes) {
    fail(Fault::kUnsupported, "a graph of {} nodes is above Pumice's limit of {}", model.nodes.size(), kMaxNodes);
  }
  if (ops::add_draw_input(model)) {
    std::random_device source;
    entropy_ = std::uniform_int_distribution<uint64_t>()(source);
  }
  first_stage_ = std::make_unique<Stage>(*session_, std::move(model));
  first_stage_->compile_if_fixed();
  first_stage_->park_constants();
}

Executable::~Executable() = default;

void Executable::run(std::span<const Argument> inputs, const OutputAllocator& allocate_output) {
  if (!entropy_) return first_stage_->run(inputs, allocate_output);
  const ops::Draw draw{runs_++, *entropy_};
  const Temporary on_device(*session_, sizeof(draw));
  session_->gpu().heap().upload(on_device.handle(), std::as_bytes(std::span(&draw, 1)));
  std::vector<Argument> all(inputs.begin(), inputs.end());
  all.push_back({{ops::kDrawShape.begin(), ops::kDrawShape.end()}, on_device.handle()});
  first_stage_->run(all, allocate_output);
}

}  // namespace pumice::runtime
