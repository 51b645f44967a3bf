#include "hardware/description.h"

#include "gpu_fixture.h"
#include "hardware/architecture.h"
#include "hardware/mma_layout.h"

namespace pumice::test {
namespace {

TEST(Description, SurvivesBeingWrittenAndRead) {
  const DeviceProfile profile{.name = "A \"GPU\"",
                              .architecture = &hopper_architecture(),
                              .float16 = true,
                              .float16_arithmetic = true,
                              .storage16 = true,
                              .subgroup_size = 32,
                              .matrix = MatrixShape{16, 16, 16},
                              .int8_matrix = MatrixShape{16, 8, 4},
                              .mma_layout = mma_layout_named("rdna3"),
                              .max_buffer_bytes = int64_t{1} << 40};
  const DeviceProfile read = profile_from_json(to_json(profile));
  EXPECT_EQ(to_json(read), to_json(profile));
  EXPECT_EQ(read.architecture, profile.architecture);
  EXPECT_EQ(read.int8_matrix, profile.int8_matrix);
  EXPECT_EQ(read.mma_layout, mma_layout_named("rdna3"));
}

TEST(Description, WhatIsLeftOutIsTheLeastThatPumiceAccepts) {
  EXPECT_EQ(to_json(profile_from_json(R"({"note": "for people"})")), to_json(DeviceProfile()));
}

TEST(Description, MistakesAreRejected) {
  for (const auto& [text, complaint] : {
           std::pair{"{", "cannot be read"},
           {"[1]", "cannot be read"},
           {R"({"max_thread": 256})", "unknown field 'max_thread'"},
           {R"({"float16": "yes"})", "cannot be read"},
           {R"({"architecture": "difference engine"})", "there are generic"},
           {R"({"mma_layout": {"left": "rows", "right": "", "sums": ""}})", "'rows' is no layout"},
           {R"({"mma_layout": {"left": "m1 | k1", "right": "n1 | k1", "sums": "n1 | n1"}})", "one place"},
           {R"({"max_threads": 64})", "below the least"},
           {R"({"compute_units": 0})", "must be positive"},
           {R"({"subgroup_size": 24})", "power of two"},
           {R"({"subgroup_size": 2})", "from 4"},
           {R"({"matrix": [16, 16]})", "cannot be read"},
           {R"({"matrix": [16, 0, 16]})", "multiples of 8"},
           {R"({"mma_layout": {"left": "m1 | k1", "right": "n1 | k1", "sums": "n1 | m1"}})", "the matrix's shape"},
       }) {
    EXPECT_THAT([&] { profile_from_json(text); }, fails_with(Fault::kInvalidArgument, complaint)) << text;
  }
}

}  // namespace
}  // namespace pumice::test
