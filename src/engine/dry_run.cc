#include "engine/dry_run.h"

#include <algorithm>
#include <utility>

#include "compiler/describe.h"
#include "engine/model_constants.h"
#include "ops/rng_state.h"

namespace pumice::engine {
namespace {

// A tensor that may be large, so its bytes are made only if the compiler asks for them.
struct Value {
  std::vector<int64_t> shape;
  std::function<std::vector<std::byte>()> read;
};

Value ones(ir::DataType type, const std::vector<int64_t>& shape) {
  return {shape, [=] {
            std::vector<std::byte> bytes(byte_count(type, shape));
            for (size_t at = 0; at < bytes.size(); at += byte_size(type))
              ir::Scalar::from_integer(type, 1).write(type, &bytes[at]);
            return bytes;
          }};
}

program::RunFacts facts_of(std::span<const Value> inputs) {
  program::RunFacts facts{.read_input = [inputs](size_t i) { return inputs[i].read(); }};
  for (const Value& input : inputs) facts.shapes.push_back(input.shape);
  return facts;
}

std::vector<program::SizedResult> plan_and_trace(const compiler::CompiledStage& compiled,
                                                 const compiler::Target& target, const program::RunFacts& facts,
                                                 const TracePoint& point) {
  const compiler::Planner planner(compiled, target);
  const std::vector<int64_t> symbols = symbols_for(compiled.program, facts).value();
  const program::Plan plan = planner.plan(symbols, [](const program::ShaderModule&) { return 0; });
  if (const auto options = point.options()) {
    point.trace->add_run({point.partition, point.stage}, nullptr,
                         [&] { return compiler::describe(planner, plan, symbols, options->detail); });
  }
  return planner.results(symbols);
}

std::vector<Value> next_inputs(const program::Program& program, std::span<const program::SizedResult> results,
                               std::span<const Value> inputs) {
  std::vector<Value> next;
  for (size_t i = 0; i < results.size(); ++i) {
    if (const auto passed = program.results[i].passed_input) {
      next.push_back(inputs[*passed]);
    } else if (results[i].host_bytes.empty()) {
      next.push_back(ones(program.results[i].type, results[i].shape));
    } else {
      next.push_back({results[i].shape, [bytes = results[i].host_bytes] { return bytes; }});
    }
  }
  return next;
}

}  // namespace

DryRun::DryRun(compiler::Target target, ops::Model model) : target_(std::move(target)) {
  ops::add_rng_state_input(model);
  keep_constants(model);
  first_stage_ = std::make_shared<const ops::Stage>(ops::first_stage(std::move(model)));
}

void DryRun::run(std::span<const Input> inputs, const OutputAllocator& allocate_output, TracePoint point) const {
  std::vector<Value> values;
  for (const auto& [shape, bytes] : inputs)
    values.push_back({shape, [bytes] { return std::vector(bytes.begin(), bytes.end()); }});
  if (values.size() < first_stage_->inputs.size())  // The model draws random numbers.
    values.push_back(ones(first_stage_->inputs.back().type, {ops::kRngStateShape.begin(), ops::kRngStateShape.end()}));

  for (std::shared_ptr<const ops::Stage> stage = first_stage_; stage; ++point.stage) {
    const program::RunFacts facts = facts_of(values);
    const compiler::CompiledStage compiled = compiler::compile(*stage, facts, target_);
    const std::vector<program::SizedResult> results = plan_and_trace(compiled, target_, facts, point);
    stage = compiled.next_stage;
    if (stage) values = next_inputs(compiled.program, results, values);
    for (size_t i = 0; !stage && i < results.size(); ++i) {
      const std::span<std::byte> output = allocate_output(i, results[i].shape);
      std::fill(std::ranges::copy(results[i].host_bytes, output.begin()).out, output.end(), std::byte{0});
    }
  }
}

}  // namespace pumice::engine
