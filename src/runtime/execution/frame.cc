#include "runtime/execution/frame.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "engine/widening.h"
#include "runtime/execution/cancellation.h"
#include "vulkan/guard_bytes.h"

namespace pumice::runtime {
namespace {

vulkan::Region start_of(const vulkan::Buffer& buffer, size_t bytes) {
  return {&buffer, 0, static_cast<int64_t>(bytes)};
}

int64_t range_flag_bytes(const Plan& plan) {
  return std::ssize(plan.range_checks) * int64_t{sizeof(kernels::RangeFlags)};
}

}  // namespace

Frame::Frame(Gpu& gpu, Budget& budget, const Options& options)
    : device_(gpu.device()),
      budget_(budget),
      fault_record_(device_, sizeof(kernels::FaultRecord), vulkan::Memory::kHost, "fault record"),
      transfers_(gpu.heap()),
      pool_(device_),
      before_(pool_),
      after_(pool_),
      recordings_(kCachedPlans, kCachedSteps),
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

Recording Frame::record(const Plan& plan, Recording spare, vulkan::Timestamps* timestamps) {
  make_room_for(plan);
  return runtime::record(plan, {*arena_, *counters_, fault_record_}, device_.profile(), pool_, std::move(spare),
                         timestamps);
}

const Recording& Frame::prepare(const std::shared_ptr<const Plan>& plan) {
  if (const Recorded* recorded = recordings_.find(plan.get())) return recorded->recording;
  std::optional<Recorded> oldest = recordings_.make_room(plan->steps.size());
  Recording recording = record(*plan, oldest ? std::move(oldest->recording) : Recording(), nullptr);
  return recordings_.insert(plan.get(), {plan, std::move(recording)}, plan->steps.size()).recording;
}

void Frame::check_arena_guards(const Plan& plan) const {
  for (const Range guard : plan.guards) {
    ensure(vulkan::is_intact({arena_->mapped() + guard.begin, static_cast<size_t>(guard.bytes())}),
           "the GPU writes nothing between intermediate tensors");
  }
}

void Frame::submit(const Plan& plan, const Recording& recording, std::span<const uint64_t> table) {
  // One command writes the table and clears the flags.
  const int64_t flag_bytes = range_flag_bytes(plan);
  header_.assign(table.size_bytes() + flag_bytes, {});
  std::ranges::copy(std::as_bytes(table), header_.begin());
  before_.begin();
  transfers_.record_uploads(before_);
  before_.write(start_of(*arena_, header_.size()), header_);
  if (!counters_are_zero_) before_.fill_zero(start_of(*counters_, counters_->size()));
  before_.full_barrier();
  before_.end();

  const bool reads_back = transfers_.has_downloads() || flag_bytes > 0;
  if (reads_back) {
    after_.begin();
    transfers_.record_downloads(after_);
    if (flag_bytes > 0)
      after_.copy(start_of(*range_flags_, flag_bytes), {arena_.get(), std::ssize(header_) - flag_bytes, flag_bytes});
    after_.full_barrier();
    after_.end();
  }

  kernels::FaultRecord fault;
  std::memcpy(fault_record_.mapped(), &fault, sizeof(fault));
  if (!plan.guards.empty()) std::fill_n(arena_->mapped(), plan.arena_bytes, vulkan::kGuardPattern);
  counters_are_zero_ = false;  // Until the last part has run.
  for (const vulkan::CommandBuffer& part : recording) {
    throw_if_cancelled();
    const std::array<const vulkan::CommandBuffer*, 3> commands{&before_, &part, &after_};
    const auto* first = &part == &recording.front() ? &commands[0] : &commands[1];
    const auto* last = &part == &recording.back() && reads_back ? &commands[2] : &commands[1];
    device_.submit({first, last + 1}, fence_);
    fence_.wait();
  }
  counters_are_zero_ = true;
  check_arena_guards(plan);
  // First, since an overflow may be what made an index bad.
  if (flag_bytes > 0) {
    throw_unless_all_fit(plan.range_checks, {reinterpret_cast<const kernels::RangeFlags*>(range_flags_->mapped()),
                                             plan.range_checks.size()});
  }
  std::memcpy(&fault, fault_record_.mapped(), sizeof(fault));
  if (fault.site != 0) ir::reject_index(plan.sites.at(fault.site - 1), fault.index, fault.extent);
}

void Frame::run(const std::shared_ptr<const Plan>& plan, std::span<const uint64_t> table) {
  submit(*plan, prepare(plan), table);
  transfers_.finish();
}

std::vector<double> Frame::run_timed(const Plan& plan, std::span<const uint64_t> table) {
  vulkan::Timestamps timestamps(device_, plan.steps.size() + 1);
  submit(plan, record(plan, {}, &timestamps), table);
  transfers_.finish();
  const std::vector<double> clock = timestamps.microseconds();
  return {clock.begin() + 1, clock.end()};
}

std::vector<double> Frame::time_steps(const Plan& plan, std::span<const uint64_t> table,
                                      std::chrono::milliseconds warm_up) {
  constexpr int kSamples = 7;
  vulkan::Timestamps timestamps(device_, plan.steps.size() + 1);
  const Recording recording = record(plan, {}, &timestamps);

  std::vector<std::vector<double>> samples(plan.steps.size());
  const auto warm_at = std::chrono::steady_clock::now() + warm_up;
  do {
    submit(plan, recording, table);
  } while (std::chrono::steady_clock::now() < warm_at);
  for (int sample = 0; sample < kSamples; ++sample) {
    submit(plan, recording, table);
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
