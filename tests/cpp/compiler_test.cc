// Programs, plans and recipes for weights, made with no GPU.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>

#include "compiler/describe.h"
#include "hardware/description.h"
#include "model_builder.h"

namespace pumice::compiler {
namespace {

using program::Plan;
using program::Word;
using test::Sizes;
using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

constexpr const char* kTensorCoreGpu = R"({
  "architecture": "hopper", "float16": true, "float16_arithmetic": true, "storage16": true, "subgroup_size": 32,
  "matrix": [16, 16, 16], "mma_layout": {"left": "k2 k4 m1 m2 m4 | k1 k8 m8",
  "right": "k2 k4 n1 n2 n4 | k1 k8 n8", "sums": "n2 n4 m1 m2 m4 | n1 n8 m8"},
  "compute_units": 132, "max_threads": 1024, "shared_bytes": 49152})";

// A compiled model with its planner, and the shaders that the planner has handed over.
struct Compilation {
  Compilation(const test::ModelBuilder& builder, const Options& options, int64_t guard_bytes = 0)
      : target(profile_from_json(kTensorCoreGpu), options, guard_bytes),
        stage(compile(ops::first_stage(builder.model()), {builder.shapes()}, target)) {}

  ShaderSink sink() {
    return [&](const program::ShaderModule& module) {
      const std::scoped_lock lock(mutex);
      EXPECT_TRUE(sources.emplace(module.id, module.source).second);
      return spills(std::ssize(sources));
    };
  }

  Plan plan(const Sizes& symbols) { return planner.plan(symbols, sink()); }

  program::Report report(const Sizes& symbols) { return describe(planner, plan(symbols), symbols, {.variants = 99}); }

  Target target;
  CompiledStage stage;
  Planner planner{stage, target};
  std::mutex mutex;
  std::map<program::ShaderId, std::string> sources;
  // What the driver reports of the first shader, the second, and so on.
  std::function<int64_t(int64_t ordinal)> spills = [](int64_t) { return 0; };
};

class Compiler : public testing::Test, protected test::ModelBuilder {
 protected:
  Compiler() : ModelBuilder(/*has_free_sizes=*/true) {}

  // From [n, 64] to [n, 32].
  void add_two_layers() {
    add("MatMul", {add("Relu", {add("MatMul", {input({-1, 64}), weight({64, 128})})}), weight({128, 32})});
  }

  Compilation compiled(const Options& options = {.half_precision = true}, int64_t guard_bytes = 0) const {
    return {*this, options, guard_bytes};
  }
};

TEST_F(Compiler, GuardsAdmitOtherSizesButNotOtherRanksOrOtherFixedSizes) {
  add_two_layers();
  const program::Program program = compiled().stage.program;
  EXPECT_EQ(symbols_for(program, {{{100, 64}}}), (Sizes{100, 64}));
  EXPECT_TRUE(passes_guards(program, Sizes{100, 64}));
  EXPECT_FALSE(passes_guards(program, Sizes{100, 65}));
  EXPECT_FALSE(symbols_for(program, {{{1, 100, 64}}}));
}

TEST_F(Compiler, APlanNamesItsMemoryByIndexAndOffset) {
  add_two_layers();
  Compilation compilation = compiled();
  const Plan plan = compilation.plan({100, 64});
  const std::vector<program::Weight>& weights = compilation.stage.program.weights;

  ASSERT_THAT(plan.dispatches, SizeIs(2));
  EXPECT_LT(plan.dispatches[0].level, plan.dispatches[1].level);
  EXPECT_GE(plan.arena_bytes, 100 * 128 * 2);
  std::set<uint64_t> used;
  for (const Word& word : plan.words) {
    EXPECT_LT(word.value, word.base == Word::Base::kArena ? plan.arena_bytes : UINT64_MAX);
    if (word.base == Word::Base::kWeight) used.insert(word.value);
  }
  ASSERT_THAT(used, SizeIs(2));
  for (const uint64_t id : used) {
    ASSERT_THAT(weights.at(id).sources, SizeIs(1)) << "it is packed from the model's weight";
    EXPECT_EQ(compilation.stage.constants[id], nullptr);
    EXPECT_EQ(std::ssize(compilation.stage.constants[weights[id].sources[0]]->bytes()), 2 * weights[id].bytes);
  }
  EXPECT_EQ(compilation.planner.results(Sizes{100, 64})[0].shape, (Sizes{100, 32}));
}

TEST_F(Compiler, TwoCompilationsGiveEqualPlans) {
  add("Softmax", {input({-1, 64})});
  Compilation first = compiled();
  Compilation second = compiled();
  EXPECT_EQ(first.plan({100, 64}), second.plan({100, 64}));
  EXPECT_EQ(first.sources, second.sources);
  EXPECT_NE(first.plan({100, 64}), first.plan({101, 64}));
}

TEST_F(Compiler, LookingAheadWritesTheShadersOfNearbySizes) {
  add_two_layers();
  Compilation compilation = compiled();
  for (const Planner::MissingShader& missing : compilation.planner.missing_nearby(Sizes{1024, 64}))
    compilation.planner.write_shader(missing, compilation.sink());
  const size_t written = compilation.sources.size();
  EXPECT_GT(written, 2);
  for (int64_t rows = 128; rows <= 8192; rows += 61) compilation.plan({rows, 64});
  EXPECT_EQ(compilation.sources.size(), written);
}

TEST_F(Compiler, AShaderThatFailedToLoadIsOfferedAgain) {
  add_two_layers();
  Compilation compilation = compiled();
  const auto fail_to_load = [](const program::ShaderModule&) -> int64_t { throw std::runtime_error("no memory"); };
  EXPECT_THROW(compilation.planner.plan(Sizes{100, 64}, fail_to_load), std::runtime_error);
  for (const program::Dispatch& dispatch : compilation.plan({100, 64}).dispatches)
    EXPECT_TRUE(compilation.sources.contains(dispatch.shader));
}

TEST_F(Compiler, AVariantCanBeForcedByItsLabel) {
  add_two_layers();
  const program::Report::Dispatch usual = compiled().report({100, 64}).dispatches[0];
  const std::string other = usual.variants.back().label;
  ASSERT_NE(other, usual.chosen.label);
  for (const auto& [forced, expected] : {std::pair{other, other}, {"no kernel has this", usual.chosen.label}}) {
    const Options options{.half_precision = true, .forced_variant = forced};
    EXPECT_EQ(compiled(options).report({100, 64}).dispatches[0].chosen.label, expected);
  }
}

TEST_F(Compiler, AVariantThatSpillsGivesWayToASmallerOne) {
  add("MatMul", {input({-1, 1024}), weight({1024, 1024})});
  const Sizes sizes{8192, 1024};
  const std::string usual = compiled().report(sizes).dispatches.back().chosen.label;

  Compilation compilation = compiled();
  compilation.spills = [](int64_t ordinal) { return ordinal == 1 ? 100 : 0; };
  const program::Report::Dispatch dispatch = compilation.report(sizes).dispatches.back();
  EXPECT_NE(dispatch.chosen.label, usual);
  EXPECT_EQ(dispatch.register_spills, 0);
  EXPECT_EQ(compilation.sources.size(), 2);
  EXPECT_EQ(compilation.report(sizes).dispatches.back().chosen.label, dispatch.chosen.label) << "the choice repeats";
}

TEST_F(Compiler, IfEveryVariantSpillsTheOneThatSpillsLeastStays) {
  add("MatMul", {input({-1, 1024}), weight({1024, 1024})});
  for (const int64_t best : {1, 2}) {
    Compilation compilation = compiled();
    compilation.spills = [&](int64_t ordinal) { return ordinal == best ? 5 : 100; };
    EXPECT_EQ(compilation.report({8192, 1024}).dispatches.back().register_spills, 5);
    EXPECT_GE(compilation.sources.size(), 2);
  }
}

TEST_F(Compiler, EqualWeightsAreOne) {
  add("MatMul", {add("Relu", {add("MatMul", {input({-1, 64}), weight({64, 64})})}), weight({64, 64})});
  const Compilation compilation = compiled();
  const program::WeightRecipes recipes = compilation.planner.weight_recipes();
  EXPECT_THAT(compilation.stage.program.weights, SizeIs(2)) << "the model's weight, and its packed copy";
  ASSERT_THAT(recipes.batches, SizeIs(1));
  EXPECT_THAT(recipes.batches[0].kept, SizeIs(1));
  EXPECT_THAT(recipes.batches[0].plan.dispatches, SizeIs(1));
}

TEST_F(Compiler, LargeWeightsAreMadeInBatchesWithTheLargestFirst) {
  std::string x = input({-1, 2048});
  for (const Sizes& shape : {Sizes{2048, 2304}, {2304, 2560}, {2560, 64}, {64, 32}})
    x = add("Relu", {add("MatMul", {x, weight(shape)})});
  const Compilation compilation = compiled();
  const program::WeightRecipes recipes = compilation.planner.weight_recipes();

  std::vector<Sizes> elements;
  for (const auto& [kept, plan] : recipes.batches) {
    Sizes& in_batch = elements.emplace_back();
    for (const program::WeightId id : kept) {
      const program::Weight& packed = compilation.stage.program.weights[id];
      in_batch.push_back(packed.bytes / 2);
      EXPECT_THAT(plan.dispatches, Contains(testing::Field(&program::Dispatch::node, packed.node.value())));
    }
    for (const program::Dispatch& dispatch : plan.dispatches)
      EXPECT_EQ(recipes.shaders.at(dispatch.shader).id, dispatch.shader);
  }
  EXPECT_THAT(elements, ElementsAre(Sizes{2304 * 2560}, Sizes{2048 * 2304}, Sizes{2560 * 64, 64 * 32}));
}

TEST_F(Compiler, GuardBytesFollowEachIntermediateTensor) {
  add_two_layers();
  EXPECT_THAT(compiled().plan({100, 64}).guard_bytes, IsEmpty());
  Compilation guarded = compiled({}, 64);
  const program::Report::Intermediate hidden = guarded.report({100, 64}).intermediates.at(0);
  const auto follows = [&](Plan::Gap gap) { return gap.offset == hidden.offset + hidden.bytes && gap.bytes >= 64; };
  EXPECT_TRUE(std::ranges::any_of(guarded.plan({100, 64}).guard_bytes, follows));
}

TEST_F(Compiler, TheHostWorksOutAShapeWithNoDispatch) {
  add("Shape", {input({-1, 64})});
  Compilation compilation = compiled();
  const Sizes shape{7, 64};
  EXPECT_THAT(compilation.plan(shape).dispatches, IsEmpty());
  EXPECT_TRUE(std::ranges::equal(compilation.planner.results(shape)[0].host_bytes, std::as_bytes(std::span(shape))));
}

}  // namespace
}  // namespace pumice::compiler
