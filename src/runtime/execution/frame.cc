#include "runtime/execution/frame.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "program/shader_reports.h"
#include "runtime/execution/cancellation.h"
#include "vulkan/guard_bytes.h"

namespace pumice::runtime {
namespace {

using program::Plan;

vulkan::Region start_of(const vulkan::Buffer& buffer, size_t bytes) {
  return {&buffer, 0, static_cast<int64_t>(bytes)};
}

// Whether its levels are so short that the GPU mostly waits for barriers, and a batch of such plans is one submission.
bool gains_from_company(const Plan& plan, const DeviceProfile& profile) {
  constexpr double kMostWorkForUnitInLevel = 8e6;  // A few microseconds on the fastest matrix units.
  constexpr size_t kMostDispatches = 1024;
  if (plan.dispatches.size() > kMostDispatches) return false;
  double work = 0;
  for (const program::Dispatch& dispatch : plan.dispatches) work += dispatch.work;
  const int levels = plan.dispatches.back().level + 1;
  return work <= kMostWorkForUnitInLevel * profile.compute_units * levels &&
         work * Batcher::kMostRuns <= static_cast<double>(profile.max_submission_work);
}

}  // namespace

Frame::Frame(Gpu& gpu, Budget& budget, const DeviceProfile& profile, const Options& options)
    : device_(gpu.device()),
      copy_queue_(gpu.copy_queue()),
      batcher_(gpu.batcher()),
      budget_(budget),
      profile_(profile),
      fault_record_(device_, sizeof(program::FaultRecord), vulkan::Memory::kHost, "fault record"),
      transfers_(gpu.heap()),
      pool_(device_),
      before_(pool_),
      after_(pool_),
      recordings_(kCachedPlans, kCachedDispatches),
      fence_(device_, options.spin) {}

void Frame::make_room_for(const Plan& plan) {
  const auto grow = [&](Budget::Buffer& buffer, int64_t bytes) {
    const int64_t before = buffer ? buffer->size() : 0;
    if (buffer && before >= bytes) return false;
    recordings_.clear();
    buffer.reset();
    // Some slack, so that sizes which creep upwards do not allocate on every run.
    if (const int64_t ample = before + before / 4; ample > bytes && budget_.has_room_for(ample)) {
      try {
        buffer = budget_.allocate(ample, "working memory");
      } catch (const Error& error) {
        if (error.fault() != Fault::kOutOfMemory) throw;
      }
    }
    if (!buffer) buffer = budget_.allocate(bytes, "working memory");
    return true;
  };
  grow(arena_, plan.arena_bytes);
  if (const int64_t bytes = range_flag_bytes(plan); bytes > (range_flags_ ? range_flags_->size() : 0))
    range_flags_.emplace(device_, bytes, vulkan::Memory::kHost, "range flags");
  if (grow(counters_, plan.counters * int64_t{sizeof(uint32_t)})) counters_are_zero_ = false;
}

PlacedPlan Frame::placed(const Plan& plan, const Resources& resources) const {
  const auto whole = [](const vulkan::Buffer& buffer) { return start_of(buffer, buffer.size()); };
  return {plan, resources, whole(*arena_), whole(*counters_), whole(fault_record_)};
}

Recording Frame::record(const Plan& plan, const Resources& resources, Recording spare, vulkan::Timestamps* timestamps) {
  make_room_for(plan);
  return runtime::record(std::array{placed(plan, resources)}, profile_, pool_, std::move(spare), timestamps);
}

const Recording& Frame::record_together(std::span<const PendingRun* const> runs) {
  std::vector<PlacedPlan> plans;
  for (const PendingRun* run : runs) plans.push_back(run->placed);
  return of_batch_ = runtime::record(plans, profile_, pool_, std::move(of_batch_), nullptr);
}

const Recording& Frame::prepare(const PlanPtr& plan, const Resources& resources) {
  if (const Recorded* recorded = recordings_.find(plan.get())) return recorded->recording;
  std::optional<Recorded> oldest = recordings_.make_room(plan->dispatches.size());
  Recording recording = record(*plan, resources, std::exchange(oldest ? oldest->recording : spare_, {}), nullptr);
  return recordings_.insert(plan.get(), {plan, std::move(recording)}, plan->dispatches.size()).recording;
}

// The running plan is using the frame's buffers and its own recording, so this may neither grow those nor evict that.
void Frame::record_ahead(const PlanPtr& next, const Plan& running, const Resources& resources) {
  if (!next || next->arena_bytes > arena_->size() || next->counters * int64_t{sizeof(uint32_t)} > counters_->size() ||
      range_flag_bytes(*next) > range_flag_bytes(running) ||
      next->dispatches.size() + running.dispatches.size() > kCachedDispatches) {
    return;
  }
  prepare(next, resources);
}

void Frame::record_before(const PlacedPlan& placed, AddressTable table) {
  before_.begin();
  transfers_.record_uploads(before_);
  record_header(before_, placed, table);
  if (!counters_are_zero_) before_.fill_zero(start_of(*counters_, counters_->size()));
  before_.full_barrier();
  before_.end();
}

bool Frame::record_after(const Plan& plan) {
  const int64_t flag_bytes = range_flag_bytes(plan);
  if (!transfers_.has_downloads() && flag_bytes == 0) return false;
  after_.begin();
  transfers_.record_downloads(after_);
  if (flag_bytes > 0)
    after_.copy(start_of(*range_flags_, flag_bytes), {arena_.get(), plan.range_flags_offset, flag_bytes});
  after_.full_barrier();
  after_.end();
  return true;
}

void Frame::submit(const Plan& plan, const Resources& resources, const Recording& recording, AddressTable table,
                   Company company, const std::function<void()>& meanwhile) {
  const PendingRun own{placed(plan, resources), &before_, record_after(plan) ? &after_ : nullptr};
  record_before(own.placed, table);

  const program::FaultRecord no_fault;
  std::memcpy(fault_record_.mapped(), &no_fault, sizeof(no_fault));
  if (!plan.guard_bytes.empty()) std::fill_n(arena_->mapped(), plan.arena_bytes, vulkan::kGuardPattern);
  counters_are_zero_ = false;  // Until the last part has run.
  throw_if_cancelled();
  if (company == Company::kAlone) {
    execute(std::array{&own}, recording, meanwhile);
  } else {
    batcher_.run(own, [&](auto runs) { execute(runs, runs.size() == 1 ? recording : record_together(runs)); });
  }
  counters_are_zero_ = true;
  check_guard_bytes(plan);
  throw_if_failed(plan, resources, range_flags_ ? range_flags_->mapped() : nullptr, fault_record_.mapped());
}

void Frame::execute(std::span<const PendingRun* const> runs, const Recording& recording,
                    const std::function<void()>& meanwhile) {
  const CopyQueue::Computing computing(copy_queue_);
  std::vector<const vulkan::CommandBuffer*> commands;
  for (const PendingRun* run : runs) commands.push_back(run->before);
  for (const vulkan::CommandBuffer& part : recording) {
    // One caller's cancellation must not end the runs of others.
    if (&part != &recording.front() && runs.size() == 1) throw_if_cancelled();
    commands.push_back(&part);
    for (const PendingRun* run : runs) {
      if (&part == &recording.back() && run->after) commands.push_back(run->after);
    }
    device_.submit(commands, fence_);
    try {
      if (meanwhile && &part == &recording.back()) meanwhile();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it only prepares a later run, which can retry.
    }
    fence_.wait();
    commands.clear();
  }
}

void Frame::check_guard_bytes(const Plan& plan) const {
  for (const auto [offset, bytes] : plan.guard_bytes) {
    ensure(vulkan::is_intact({arena_->mapped() + offset, static_cast<size_t>(bytes)}),
           "the GPU writes nothing between intermediate tensors");
  }
}

void Frame::run(const PlanPtr& plan, const Resources& resources, AddressTable table, const NextPlan& next) {
  const bool is_new_size = !recordings_.empty() && !recordings_.find(plan.get());
  const Recording& recording = prepare(plan, resources);
  if (next) {
    submit(*plan, resources, recording, table, Company::kAlone, [&] { record_ahead(next(), *plan, resources); });
  } else if (is_new_size && spare_.empty() && recording.size() == 1) {
    // A driver allocates a command buffer's memory while it is first recorded, which can take longer than the
    // recording. So that is done while the GPU works, with a plan like the one that the next new size will have.
    submit(*plan, resources, recording, table, Company::kAlone,
           [&] { spare_ = record(*plan, resources, {}, nullptr); });
  } else {
    submit(*plan, resources, recording, table, Company{gains_from_company(*plan, profile_)});
  }
  transfers_.finish();
}

std::vector<double> Frame::run_timed(const Plan& plan, const Resources& resources, AddressTable table) {
  vulkan::Timestamps timestamps(device_, plan.dispatches.size() + 1);
  submit(plan, resources, record(plan, resources, {}, &timestamps), table);
  transfers_.finish();
  const std::vector<double> clock = timestamps.microseconds();
  return {clock.begin() + 1, clock.end()};
}

std::vector<double> Frame::benchmark(const Plan& plan, const Resources& resources, AddressTable table,
                                     std::chrono::milliseconds warm_up) {
  constexpr int kSamples = 7;
  vulkan::Timestamps timestamps(device_, plan.dispatches.size() + 1);
  const Recording recording = record(plan, resources, {}, &timestamps);

  std::vector<std::vector<double>> samples(plan.dispatches.size());
  const auto warm_at = std::chrono::steady_clock::now() + warm_up;
  do {
    submit(plan, resources, recording, table);
  } while (std::chrono::steady_clock::now() < warm_at);
  for (int sample = 0; sample < kSamples; ++sample) {
    submit(plan, resources, recording, table);
    const std::vector<double> clock = timestamps.microseconds();
    for (size_t i = 0; i < samples.size(); ++i) samples[i].push_back(clock[i + 1] - clock[i]);
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::ranges::sort(times);
    medians.push_back(times[kSamples / 2]);
  }
  return medians;
}

}  // namespace pumice::runtime
