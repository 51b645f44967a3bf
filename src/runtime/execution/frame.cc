#include "runtime/execution/frame.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "ir/evaluate.h"
#include "runtime/execution/cancellation.h"
#include "runtime/execution/range_checks.h"
#include "vulkan/guard_bytes.h"

namespace pumice::runtime {
namespace {

using program::Plan;

vulkan::Region start_of(const vulkan::Buffer& buffer, size_t bytes) {
  return {&buffer, 0, static_cast<int64_t>(bytes)};
}

int64_t range_flag_bytes(const Plan& plan) {
  return std::ssize(plan.range_checks) * int64_t{sizeof(program::RangeFlags)};
}

}  // namespace

Frame::Frame(Gpu& gpu, Budget& budget, const DeviceProfile& profile, const Options& options)
    : device_(gpu.device()),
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

Recording Frame::record(const Plan& plan, const Resources& resources, Recording spare, vulkan::Timestamps* timestamps) {
  make_room_for(plan);
  return runtime::record(plan, resources, {*arena_, *counters_, fault_record_}, profile_, pool_, std::move(spare),
                         timestamps);
}

const Recording& Frame::prepare(const PlanPtr& plan, const Resources& resources) {
  if (const Recorded* recorded = recordings_.find(plan.get())) return recorded->recording;
  std::optional<Recorded> oldest = recordings_.make_room(plan->dispatches.size());
  Recording recording = record(*plan, resources, oldest ? std::move(oldest->recording) : Recording(), nullptr);
  return recordings_.insert(plan.get(), {plan, std::move(recording)}, plan->dispatches.size()).recording;
}

void Frame::record_before(const Plan& plan, AddressTable table) {
  // One command writes the table of addresses and clears the range flags.
  header_.assign(plan.range_flags_offset + range_flag_bytes(plan), {});
  std::ranges::copy(std::as_bytes(table), header_.begin());
  before_.begin();
  transfers_.record_uploads(before_);
  before_.write(start_of(*arena_, header_.size()), header_);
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

void Frame::submit(const Plan& plan, const Resources& resources, const Recording& recording, AddressTable table) {
  record_before(plan, table);
  const bool reads_back = record_after(plan);

  const program::FaultRecord no_fault;
  std::memcpy(fault_record_.mapped(), &no_fault, sizeof(no_fault));
  if (!plan.guard_bytes.empty()) std::fill_n(arena_->mapped(), plan.arena_bytes, vulkan::kGuardPattern);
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
  throw_if_failed(plan, resources);
}

void Frame::throw_if_failed(const Plan& plan, const Resources& resources) const {
  for (const auto [offset, bytes] : plan.guard_bytes) {
    ensure(vulkan::is_intact({arena_->mapped() + offset, static_cast<size_t>(bytes)}),
           "the GPU writes nothing between intermediate tensors");
  }
  // Ranges are checked before indices, since an overflow may be what made an index bad.
  if (!plan.range_checks.empty()) {
    const auto* flags = reinterpret_cast<const program::RangeFlags*>(range_flags_->mapped());
    throw_unless_all_fit(plan, resources.shaders, {flags, plan.range_checks.size()});
  }
  program::FaultRecord fault;
  std::memcpy(&fault, fault_record_.mapped(), sizeof(fault));
  if (fault.site != 0) ir::reject_index(plan.sites.at(fault.site - 1), fault.index, fault.extent);
}

void Frame::run(const PlanPtr& plan, const Resources& resources, AddressTable table) {
  submit(*plan, resources, prepare(plan, resources), table);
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
