// ONNX Runtime refuses a node that its own schema does not allow, so those of a newer release are made up here.
#include "ops/support.h"

#include <gtest/gtest.h>

#include <array>

#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Node quick_gelu() {
  return {.domain = std::string(kMicrosoftDomain),
          .op = "QuickGelu",
          .version = 1,
          .inputs = {"x"},
          .outputs = {"y"},
          .attributes = {{"alpha", 1.0F}}};
}

std::string reason_for(const Node& node) { return reason_to_decline(node, {}, DeviceProfile{}).value_or("none"); }

TEST(Support, DeclinesAnUnknownAttribute) {
  Node node = quick_gelu();
  EXPECT_EQ(reason_for(node), "none");
  node.attributes["beta"] = 0.0F;
  EXPECT_EQ(reason_for(node), "Pumice does not know the attribute 'beta'");
}

TEST(Support, DeclinesAnUnknownInputUnlessItIsOmitted) {
  Node node = quick_gelu();
  node.inputs = {"x", "", ""};
  EXPECT_EQ(reason_for(node), "none");
  node.inputs.back() = "bias";
  EXPECT_EQ(reason_for(node), "Pumice does not know input 2, 'bias'");
}

TEST(Support, DeclinesAnUnknownOutputUnlessItIsOmitted) {
  Node node = quick_gelu();
  node.outputs = {"y", ""};
  EXPECT_EQ(reason_for(node), "none");
  node.outputs.back() = "gate";
  EXPECT_EQ(reason_for(node), "Pumice does not know output 1, 'gate'");
}

TEST(Support, AsksTheOperatorWhetherItObjectsToTheTypesOnThisDevice) {
  const Node pow{.op = "Pow", .version = 15, .inputs = {"x", "p"}, .outputs = {"y"}};
  const std::array root{DataType::kInt32, DataType::kFloat32, DataType::kInt32};
  const std::array whole{DataType::kInt32, DataType::kInt32, DataType::kInt32};
  EXPECT_EQ(reason_to_decline(pow, root, {.name = "GPU"}), "GPU lacks float64, which an integer's root needs");
  EXPECT_EQ(reason_to_decline(pow, root, {.float64 = true}), std::nullopt);
  EXPECT_EQ(reason_to_decline(pow, whole, {}), std::nullopt);
}

}  // namespace
}  // namespace pumice::ops
