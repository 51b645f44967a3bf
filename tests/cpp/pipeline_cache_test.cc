#include "runtime/shaders/pipeline_cache.h"

#include <fmt/format.h>

#include <fstream>
#include <set>
#include <thread>

#include "base/stats.h"
#include "gpu_fixture.h"
#include "runtime/shaders/shader_store.h"

namespace pumice::test {
namespace {

namespace fs = std::filesystem;
using runtime::PipelineCache;

std::string shader(int threads) {
  return fmt::format("#version 460\nlayout(local_size_x = {}) in;\nvoid main() {{}}\n", threads);
}

class Pipelines : public GpuFixture {
 protected:
  int64_t compiled() const { return stats().shaders_compiled - compiled_before_; }

  // Returns whether it had to compile.
  bool start_new_process(const fs::path& cache_dir) {
    const int64_t before = compiled();
    EXPECT_NE(PipelineCache(device).get(shader(1), {}, cache_dir), nullptr);
    return compiled() > before;
  }

  fs::path only_file() const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(directory.path)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    EXPECT_EQ(files.size(), 1);
    return files.at(0);
  }

  TemporaryDirectory directory;

 private:
  int64_t compiled_before_ = stats().shaders_compiled;
};

TEST_F(Pipelines, ConcurrentRequestsCompileEachSourceOnce) {
  PipelineCache cache(device);
  std::vector<std::shared_ptr<const vulkan::Pipeline>> pipelines(8);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) threads.emplace_back([&, i] { pipelines[i] = cache.get(shader(1 + i % 2), {}, {}); });
  threads.clear();
  EXPECT_EQ(compiled(), 2);
  EXPECT_EQ(std::set(pipelines.begin(), pipelines.end()).size(), 2);
}

TEST_F(Pipelines, ForgetsWhatWasAskedForLongestAgo) {
  PipelineCache cache(device, 2);
  for (const int threads : {1, 2, 1, 3, 1}) cache.get(shader(threads), {}, {});
  EXPECT_EQ(compiled(), 3);
  cache.get(shader(2), {}, {});
  EXPECT_EQ(compiled(), 4);
}

TEST_F(Pipelines, AFailureReachesEveryCaller) {
  PipelineCache cache(device);
  for (int i = 0; i < 2; ++i) EXPECT_THROW(cache.get("#version 460\nnonsense", {}, {}), Error);
}

TEST_F(Pipelines, ASecondProcessCompilesNothing) {
  EXPECT_TRUE(start_new_process(directory.path / "new"));
  EXPECT_FALSE(start_new_process(directory.path / "new"));
}

TEST_F(Pipelines, RepairsADamagedFile) {
  start_new_process(directory.path);
  const fs::path file = only_file();
  for (const uintmax_t size : {fs::file_size(file) - 1, uintmax_t{10}, uintmax_t{0}}) {
    fs::resize_file(file, size);
    EXPECT_TRUE(start_new_process(directory.path));
  }
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(60) << "damage";
  EXPECT_TRUE(start_new_process(directory.path));
  EXPECT_FALSE(start_new_process(directory.path));
}

TEST_F(Pipelines, ANewDriverIgnoresTheOldFiles) {
  start_new_process(directory.path);
  vulkan::Adapter updated = device.adapter();
  updated.cache_key += "+1";
  runtime::Gpu(updated).pipelines().get(shader(1), {}, directory.path);
  EXPECT_EQ(compiled(), 2);
}

TEST_F(Pipelines, DoesWithoutADirectoryThatCannotBeMade) {
  std::ofstream(directory.path / "file") << "in the way";
  EXPECT_TRUE(start_new_process(directory.path / "file" / "cache"));
}

#ifndef _WIN32
TEST_F(Pipelines, TrustsOnlyAPrivateDirectory) {
  start_new_process(directory.path);
  const fs::path store = only_file().parent_path();
  EXPECT_EQ(fs::status(store).permissions() & fs::perms::all, fs::perms::owner_all);
  fs::permissions(store, fs::perms::all);
  EXPECT_TRUE(start_new_process(directory.path));
}

TEST_F(Pipelines, ReadsAStoreThatItCannotWrite) {
  start_new_process(directory.path);
  const fs::path store = only_file().parent_path();
  fs::permissions(store, fs::perms::owner_write, fs::perm_options::remove);
  EXPECT_FALSE(start_new_process(directory.path));
  EXPECT_NE(PipelineCache(device).get(shader(2), {}, directory.path), nullptr);
  fs::permissions(store, fs::perms::owner_all);
}
#endif

TEST_F(Pipelines, TrimmingKeepsWhatWasUsedLast) {
  const runtime::ShaderStore store(directory.path);
  const runtime::CompiledShader compiled_shader{.spirv = {1, 2, 3}, .driver_cache = noise(1000, 1)};
  for (const char* name : {"a", "b", "c"}) store.save(Digest::of(name), compiled_shader);
  for (const auto& entry : fs::recursive_directory_iterator(directory.path)) {
    if (entry.is_regular_file()) fs::last_write_time(entry, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  ASSERT_TRUE(store.load(Digest::of("b")));
  store.trim(1500);
  EXPECT_EQ(only_file().filename(), Digest::of("b").hex());
  EXPECT_EQ(store.load(Digest::of("b")).value().driver_cache, compiled_shader.driver_cache);
}

}  // namespace
}  // namespace pumice::test
