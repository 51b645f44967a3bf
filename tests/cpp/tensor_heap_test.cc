#include "runtime/memory/tensor_heap.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <thread>

#include "base/stats.h"
#include "gpu_fixture.h"
#include "runtime/memory/transfers.h"

namespace pumice::test {
namespace {

using runtime::CopyQueue;
using runtime::FetchHint;
using runtime::Handle;
using runtime::TensorHeap;
using runtime::Transfers;

class Heap : public GpuFixture {
 protected:
  Handle tensor_with(const Bytes& bytes) {
    const Handle handle = heap.allocate(std::ssize(bytes));
    heap.upload(handle, bytes);
    return handle;
  }

  Bytes download(Handle handle, int64_t size) {
    Bytes bytes(size);
    heap.download(bytes, handle);
    return bytes;
  }

  // A run of a model whose output is its input. The caller ends it.
  void execute(Transfers& transfers, Handle to, Handle from, int64_t size) {
    const vulkan::Region output = transfers.write(to, size, hint);
    const vulkan::Region input = transfers.read(from, size);
    const vulkan::Buffer arena(device, size, vulkan::Memory::kDevice);
    const auto record = [&](vulkan::CommandBuffer& commands) {
      transfers.record_uploads(commands);
      commands.full_barrier();
      commands.copy({&arena, 0, size}, input);
      commands.full_barrier();
      commands.copy(output, {&arena, 0, size});
      commands.full_barrier();
      transfers.record_downloads(commands);
    };
    submit_and_wait(device, record);
  }

  void run(Handle to, Handle from, int64_t size) {
    Transfers transfers(heap);
    execute(transfers, to, from, size);
    transfers.finish();
  }

  // As ORT does it. Returns the number of waits.
  int64_t run_from_host(const Bytes& bytes, bool fetch = true) {
    const int64_t waits = stats().waits;
    const int64_t size = std::ssize(bytes);
    const Handle input = tensor_with(bytes);
    const Handle output = heap.allocate(size);
    run(output, input, size);
    EXPECT_TRUE(!fetch || download(output, size) == bytes);
    heap.free(input);
    heap.free(output);
    return stats().waits - waits;
  }

  // Uploads, copies, runs and downloads at random places in one tensor. Every other one may have `most_bytes`.
  void expect_plain_memory(int64_t most_bytes, uint32_t steps, uint32_t seed) {
    const int64_t total = 2 * most_bytes;
    Bytes expected = noise(total, seed);
    const Handle base = tensor_with(expected);
    std::mt19937 random(seed);
    for (uint32_t step = 1; step <= steps; ++step) {
      const int64_t size = 1 + static_cast<int64_t>(random() % (step % 2 == 0 ? most_bytes : 2000));
      const auto to = static_cast<int64_t>(random() % (total - size));
      const auto from = static_cast<int64_t>(random() % (total - size));
      std::optional<CopyQueue::Computing> other_run;
      if (random() % 3 == 0) other_run.emplace(copy_queue);
      switch (random() % 4) {
        case 0:
          std::ranges::copy(noise(size, step), expected.begin() + to);
          heap.upload(base + to, noise(size, step));
          break;
        case 1:
          std::memmove(&expected[to], &expected[from], size);
          heap.copy(base + to, base + from, size);
          break;
        case 2:
          std::memmove(&expected[to], &expected[from], size);
          hint->fetched = random() % 2 == 0;
          run(base + to, base + from, size);
          break;
        default:
          ASSERT_EQ(std::memcmp(download(base + from, size).data(), &expected[from], size), 0) << "step " << step;
      }
    }
    EXPECT_TRUE(download(base, total) == expected);
  }

  CopyQueue copy_queue{device};
  TensorHeap heap{device, copy_queue};
  const std::shared_ptr<FetchHint> hint = std::make_shared<FetchHint>();
};

TEST_F(Heap, FindsHandlesByRangeAndRejectsTheRest) {
  const Handle handle = heap.allocate(500);
  EXPECT_EQ(handle % 256, 0);
  EXPECT_EQ(&TensorHeap::owner_of(handle + 499), &heap);
  EXPECT_NO_THROW(download(handle + 256, 256));
  EXPECT_THAT([&] { download(handle + 256, 257); }, fails_with(Fault::kInvalidArgument, "do not fit"));
  EXPECT_THAT([&] { gpu.heap().upload(handle, noise(1, 1)); }, fails_with(Fault::kInvalidArgument, "another GPU"));
  heap.free(handle);
  EXPECT_THAT([&] { TensorHeap::owner_of(handle); }, fails_with(Fault::kInvalidArgument, "not a tensor"));
  EXPECT_THAT([&] { heap.allocate(INT64_MAX); }, fails_with(Fault::kOutOfMemory, "asked for"));
}

TEST_F(Heap, EmptyTensorsNeedNoHandle) {
  EXPECT_EQ(heap.allocate(0), runtime::kNoHandle);
  EXPECT_EQ(run_from_host({}), 1);
  heap.copy(runtime::kNoHandle, runtime::kNoHandle, 0);
}

TEST_F(Heap, StagedBytesNeedNoSubmission) {
  const int64_t submits = stats().submits;
  const Bytes bytes = noise(100'000, 1);
  const Handle handle = tensor_with(bytes);
  EXPECT_TRUE(download(handle, 100'000) == bytes);
  heap.free(handle);
  EXPECT_EQ(stats().submits, submits);
}

TEST_F(Heap, ASmallInputStaysOnTheHostAfterARun) {
  const Handle shape = tensor_with(noise(32, 1));
  run(heap.allocate(32), shape, 32);
  const int64_t submits = stats().submits;
  EXPECT_EQ(download(shape, 32), noise(32, 1));
  EXPECT_EQ(stats().submits, submits);
}

TEST_F(Heap, AWarmRunWaitsOnceAndAllocatesNothing) {
  for (const int64_t size : {int64_t{1000}, 5 * kMiB - 1}) {
    run_from_host(noise(size, 1));
    const int64_t held = stats().device_bytes + stats().staging_bytes;
    EXPECT_EQ(run_from_host(noise(size, 2)), 1);
    EXPECT_EQ(run_from_host(noise(size - 500, 3)), 1);
    EXPECT_EQ(stats().device_bytes + stats().staging_bytes, held);
  }
}

TEST_F(Heap, TheHintFollowsWhatTheHostDidLast) {
  const Bytes bytes = noise(100, 1);
  run_from_host(bytes, false);
  EXPECT_FALSE(hint->fetched);
  EXPECT_EQ(run_from_host(bytes), 2);
  EXPECT_EQ(run_from_host(bytes), 1);

  const Handle bound = tensor_with(bytes);
  run(bound, bound, 100);
  Transfers next(heap);
  next.write(bound, 100, hint);
  EXPECT_FALSE(next.has_downloads());
}

TEST_F(Heap, DownloadsShareOneSubmission) {
  hint->fetched = false;
  const Handle input = tensor_with(noise(100, 1));
  const std::array outputs = {heap.allocate(100), heap.allocate(100)};
  for (const Handle output : outputs) run(output, input, 100);

  const int64_t submits = stats().submits;
  Bytes first(100);
  Bytes second(100);
  heap.download(std::array<TensorHeap::Download, 3>{{{first, outputs[0]}, {}, {second, outputs[1]}}});
  EXPECT_EQ(stats().submits, submits + 1);
  EXPECT_EQ(first, noise(100, 1));
  EXPECT_EQ(second, first);
}

TEST_F(Heap, AnAbandonedRunLeavesItsUploadsPending) {
  const Handle handle = tensor_with(noise(100, 1));
  Transfers transfers(heap);
  transfers.read(handle, 100);
  transfers.write(handle, 100, hint);
  transfers.abandon();

  const Handle output = heap.allocate(100);
  execute(transfers, output, handle, 100);
  transfers.finish();
  EXPECT_EQ(download(output, 100), noise(100, 1));
}

TEST_F(Heap, AFailedRunLeavesNoStaleReadback) {
  const Handle output = heap.allocate(100);
  run(output, tensor_with(noise(100, 1)), 100);
  Transfers transfers(heap);
  execute(transfers, output, tensor_with(noise(100, 2)), 100);
  transfers.abandon();
  EXPECT_EQ(download(output, 100), noise(100, 2));
}

TEST_F(Heap, ThreadsShareAnInputWhoseUploadIsPending) {
  constexpr int64_t kSize = 20'000;
  for (uint32_t round = 0; round < 10; ++round) {
    const Bytes bytes = noise(kSize, round);
    const Handle input = tensor_with(bytes);
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        const Handle output = heap.allocate(kSize);
        run(output, input, kSize);
        EXPECT_TRUE(download(output, kSize) == bytes);
        heap.free(output);
      });
    }
  }
}

TEST_F(Heap, BehavesAsPlainMemoryUnderOverlappingOperations) { expect_plain_memory(20'000, 600, 1); }

TEST_F(Heap, BehavesAsPlainMemoryWithUploadsInFlightFromManyThreads) {
  std::array<std::jthread, 3> threads;
  for (uint32_t i = 0; i < threads.size(); ++i)
    threads[i] = std::jthread([=, this] { expect_plain_memory(10 * kMiB, 80, i); });
}

TEST_F(Heap, WhatFollowsAnUploadInFlightLandsOnTopOfIt) {
  constexpr int64_t kSize = 5 * kMiB;
  constexpr int64_t kAt = kSize - 1000;
  const Bytes patch = noise(100, 2);
  const std::array<std::function<void(Handle)>, 3> ways_to_patch = {
      [&](Handle to) { run(to, tensor_with(patch), 100); }, [&](Handle to) { heap.copy(to, tensor_with(patch), 100); },
      [&](Handle to) {
        heap.upload(to, patch);
        run(heap.allocate(100), to, 100);
      }};
  Bytes expected = noise(kSize, 1);
  std::ranges::copy(patch, expected.begin() + kAt);
  for (const auto& apply_patch : ways_to_patch) {
    const Handle handle = tensor_with(noise(kSize, 0));
    heap.upload(handle, noise(kSize, 1));
    apply_patch(handle + kAt);
    const Handle copy = heap.allocate(kSize);  // A download of the tensor itself could be served by the host.
    heap.copy(copy, handle, kSize);
    EXPECT_TRUE(download(copy, kSize) == expected);
  }
}

TEST_F(Heap, ASmallDownloadWaitsForAnUploadInFlight) {
  const Bytes bytes = noise(5 * kMiB, 1);
  EXPECT_EQ(download(tensor_with(bytes) + 5 * kMiB - 100, 100), Bytes(bytes.end() - 100, bytes.end()));
}

TEST_F(Heap, CopiesBesideARunDoNotOvertakeAnUploadInFlight) {
  const Bytes bytes = noise(5 * kMiB, 1);
  const Handle to_read = tensor_with(bytes);
  const Handle to_overwrite = tensor_with(noise(5 * kMiB, 2));
  {
    const CopyQueue::Computing other_run(copy_queue);
    EXPECT_TRUE(download(to_read, 5 * kMiB) == bytes);
    heap.upload(to_overwrite, bytes);
  }
  EXPECT_TRUE(download(to_overwrite, 5 * kMiB) == bytes);
}

TEST_F(Heap, ABufferIsNotReusedWithAnUploadInFlight) {
  heap.free(tensor_with(noise(5 * kMiB, 1)));
  const Handle next = heap.allocate(5 * kMiB);
  heap.fill_zero(next);
  EXPECT_TRUE(download(next, 5 * kMiB) == Bytes(5 * kMiB));
}

TEST_F(Heap, CopiesBetweenHeaps) {
  const Handle elsewhere = gpu.heap().allocate(100);
  gpu.heap().upload(elsewhere, noise(100, 1));
  const Handle here = heap.allocate(100);
  heap.copy(here, elsewhere, 100);
  gpu.heap().free(elsewhere);
  EXPECT_EQ(download(here, 100), noise(100, 1));
}

TEST_F(Heap, LargeTransfersGoThroughBoundedStagingWhichTrimReturns) {
  const int64_t device_bytes = stats().device_bytes;
  const int64_t staging_bytes = stats().staging_bytes;
  Bytes bytes = noise(3 * kMiB + 1, 1);
  while (std::ssize(bytes) < 80 * kMiB) {
    const Bytes half = bytes;
    bytes.insert(bytes.end(), half.begin(), half.end());
  }
  const Handle handle = tensor_with(bytes);
  EXPECT_LE(stats().staging_bytes - staging_bytes, 65 * kMiB);
  EXPECT_TRUE(download(handle, std::ssize(bytes)) == bytes);
  heap.free(handle);

  heap.free(tensor_with(noise(5 * kMiB, 2)));  // Freed while it may be under way.
  heap.trim();
  EXPECT_EQ(stats().device_bytes, device_bytes);
  EXPECT_EQ(stats().staging_bytes, staging_bytes);
}

TEST_F(Heap, SmallUploadsShareASubmissionAndLargeOnesKeepToTheirStaging) {
  const Bytes bytes = noise(19 * kMiB + 3, 1);
  const auto weights = std::make_shared<const vulkan::Buffer>(device, std::ssize(bytes), vulkan::Memory::kHost);
  const int64_t staging_bytes = stats().staging_bytes;
  const int64_t submits = stats().submits;
  std::vector<CopyQueue::Upload> uploads;
  for (int64_t at = 0; at < 700; at += 7) uploads.push_back({weights, at, std::span(bytes).subspan(at, 7)});
  uploads.push_back({weights, 700, {}});
  uploads.push_back({weights, 700, std::span(bytes).subspan(700)});
  copy_queue.wait(copy_queue.upload(uploads, 8 * kMiB));
  EXPECT_EQ(stats().submits - submits, 5);
  EXPECT_LE(stats().staging_bytes - staging_bytes, 8 * kMiB);
  EXPECT_EQ(std::memcmp(weights->mapped(), bytes.data(), bytes.size()), 0);
}

}  // namespace
}  // namespace pumice::test
