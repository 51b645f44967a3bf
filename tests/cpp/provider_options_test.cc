#include "engine/provider_options.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <vector>

#include "base/error.h"

namespace pumice::engine {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

ProviderOptions parse(std::string_view key, std::string_view value) {
  return parse_options(std::vector<Setting>{{key, value}});
}

TEST(ProviderOptions, SwitchesTakeAnyCaseAndSpacing) {
  for (const char* on : {"1", "true", "True", " TRUE\t"}) {
    EXPECT_FALSE(parse("disable_metacommands", on).session.matrix_units) << on;
    EXPECT_FALSE(parse("disable_graph_fusion", on).session.fuse) << on;
  }
  for (const char* off : {"0", "false", " False"}) {
    EXPECT_TRUE(parse("disable_metacommands", off).session.matrix_units) << off;
    EXPECT_TRUE(parse("disable_graph_fusion", off).session.fuse) << off;
  }
  for (const char* bad : {"", "2", "yes", "tr ue"}) EXPECT_THROW(parse("enable_graph_capture", bad), Error) << bad;
}

TEST(ProviderOptions, Choices) {
  EXPECT_TRUE(parse(" Precision", "FP16 ").session.half_precision);
  EXPECT_FALSE(parse("precision", "fp32").session.half_precision);
  EXPECT_EQ(parse("performance_preference", "Minimum_Power").device.preference, Preference::kMinimumPower);
  EXPECT_TRUE(parse("device_filter", "GPU").device.hardware_only);
  EXPECT_EQ(parse("device_id", " 12 ").device.id, 12U);
  for (const char* bad : {"", "-1", "1.0", "1x", "99999999999999999999"}) {
    EXPECT_THROW(parse("device_id", bad), Error) << bad;
  }
}

TEST(ProviderOptions, SizesAsPeopleTypeThem) {
  const std::vector<std::pair<const char*, int64_t>> sizes = {{"4096", 4096},         {"100 B", 100},
                                                              {"512MB", 512'000'000}, {"512mib", 512 << 20},
                                                              {" 2 GiB ", 1LL << 31}, {"1.5g", 3LL << 29},
                                                              {".5Gi", 1 << 29},      {"8K", 8192},
                                                              {"1e9", 1'000'000'000}, {"1TB", 1'000'000'000'000}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(parse("memory_limit", text).session.memory_limit, bytes) << text;
  for (const char* bad : {"", "GB", "0", "-1g", "0.1", "1,5g", "1 2", "5 parsecs", "inf", "nan", "1e30", "1.2.3"}) {
    EXPECT_THROW(parse("memory_limit", bad), Error) << bad;
  }
}

TEST(ProviderOptions, ADirectoryKeepsItsCaseAndLetters) {
  EXPECT_EQ(parse("cache_dir", " My Caché ").session.cache_dir, std::filesystem::current_path() / u8"My Caché");
  EXPECT_EQ(parse("cache_dir", "").session.cache_dir, std::nullopt);
}

TEST(ProviderOptions, ErrorsListWhatIsValid) {
  EXPECT_THAT([] { parse("speed", "1"); }, ThrowsMessage<Error>(HasSubstr("device_filter, device_id, ")));
  EXPECT_THAT([] { parse("precision", "{}"); }, ThrowsMessage<Error>(HasSubstr("'{}'; use one of: fp32, fp16")));
}

}  // namespace
}  // namespace pumice::engine
