#include "runtime/frame.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"

namespace pumice::runtime {
namespace {

constexpr size_t kRecordings = 256;

vulkan::Region start_of(const vulkan::Buffer& buffer, size_t bytes) {
  return {&buffer, 0, static_cast<int64_t>(bytes)};
}

}  // namespace

Frame::Frame(Gpu& gpu, Budget& budget)
    : device_(gpu.device()),
      budget_(budget),
      fault_record_(device_, sizeof(kernels::FaultRecord), vulkan::Memory::kHost),
      transfers_(gpu.heap()),
      pool_(device_),
      before_(pool_),
      after_(pool_),
      recordings_(kRecordings),
      fence_(device_) {}

void Frame::make_room_for(const Plan& plan) {
  const auto grow = [&](Budget::Buffer& buffer, int64_t bytes) {
    const int64_t before = buffer ? buffer->size() : 0;
    if (buffer && before >= bytes) return false;
    recordings_.clear();
    buffer.reset();
    try {
      // Some slack, so that sizes which creep upwards do not allocate on every run.
      buffer = budget_.allocate(std::max(bytes, before + before / 4), "working memory");
    } catch (const Error&) {
      buffer = budget_.allocate(bytes, "working memory");
    }
    return true;
  };
  grow(arena_, plan.arena_bytes);
  if (grow(counters_, plan.counters * int64_t{sizeof(uint32_t)})) counters_are_zero_ = false;
}

void Frame::record(const Plan& plan, vulkan::CommandBuffer& commands, vulkan::Timestamps* timestamps) const {
  const std::array<uint64_t, 4> bases{0, arena_->address(), counters_->address(), fault_record_.address()};
  std::vector<uint64_t> words;
  const auto parameters_of = [&](const Plan::Step& step) {
    words.clear();
    for (const Plan::Word& word : step.parameters) words.push_back(bases[static_cast<size_t>(word.base)] + word.offset);
    return std::as_bytes(std::span(words));
  };

  commands.begin();
  const auto spills = [](const Plan::Step& step) { return step.shader->spills_parameters; };
  for (const Plan::Step& step : plan.steps) {
    if (!spills(step)) continue;
    const auto bytes = parameters_of(step);
    commands.write({arena_.get(), step.spill_offset, std::ssize(bytes)}, bytes);
  }
  if (std::ranges::any_of(plan.steps, spills)) commands.full_barrier();
  if (timestamps) {
    commands.reset(*timestamps);
    commands.timestamp(*timestamps, 0);
  }

  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Plan::Step& step = plan.steps[i];
    if (i > 0 && (timestamps || step.level != plan.steps[i - 1].level)) commands.compute_barrier();
    const std::array spill_address{arena_->address() + step.spill_offset};
    const int64_t rows = ceil_div(step.groups, device_.profile().max_groups);
    commands.dispatch(*step.shader->pipeline,
                      spills(step) ? std::as_bytes(std::span(spill_address)) : parameters_of(step),
                      static_cast<uint32_t>(ceil_div(step.groups, rows)), static_cast<uint32_t>(rows));
    if (timestamps) commands.timestamp(*timestamps, i + 1);
  }
  commands.full_barrier();
  commands.end();
}

const vulkan::CommandBuffer& Frame::prepare(const std::shared_ptr<const Plan>& plan) {
  if (const Recording* recording = recordings_.find(plan.get())) return recording->commands;
  make_room_for(*plan);
  std::optional<Recording> oldest = recordings_.make_room();
  Recording recording{plan, oldest ? std::move(oldest->commands) : vulkan::CommandBuffer(pool_)};
  record(*plan, recording.commands, nullptr);
  return recordings_.insert(plan.get(), std::move(recording)).commands;
}

void Frame::submit(const Plan& plan, const vulkan::CommandBuffer& steps, std::span<const uint64_t> table) {
  before_.begin();
  transfers_.record_uploads(before_);
  before_.write(start_of(*arena_, table.size_bytes()), std::as_bytes(table));
  if (!counters_are_zero_) before_.fill_zero(start_of(*counters_, counters_->size()));
  before_.full_barrier();
  before_.end();

  const bool reads_back = transfers_.has_downloads();
  if (reads_back) {
    after_.begin();
    transfers_.record_downloads(after_);
    after_.full_barrier();
    after_.end();
  }

  kernels::FaultRecord fault;
  std::memcpy(fault_record_.mapped(), &fault, sizeof(fault));
  const std::array<const vulkan::CommandBuffer*, 3> commands{&before_, &steps, &after_};
  device_.submit(std::span(commands).first(reads_back ? 3 : 2), fence_);
  fence_.wait();
  counters_are_zero_ = true;
  std::memcpy(&fault, fault_record_.mapped(), sizeof(fault));
  if (fault.site != 0) ir::reject_index(plan.sites.at(fault.site - 1), fault.index, fault.extent);
}

void Frame::run(const std::shared_ptr<const Plan>& plan, std::span<const uint64_t> table) {
  submit(*plan, prepare(plan), table);
  transfers_.finish();
}

std::vector<double> Frame::run_timed(const Plan& plan, std::span<const uint64_t> table) {
  make_room_for(plan);
  vulkan::Timestamps timestamps(device_, plan.steps.size() + 1);
  vulkan::CommandBuffer commands(pool_);
  record(plan, commands, &timestamps);
  submit(plan, commands, table);
  transfers_.finish();
  const std::vector<double> clock = timestamps.microseconds();
  return {clock.begin() + 1, clock.end()};
}

std::vector<double> Frame::time_steps(const Plan& plan, std::span<const uint64_t> table,
                                      std::chrono::milliseconds warm_up) {
  constexpr int kSamples = 7;
  make_room_for(plan);
  vulkan::Timestamps timestamps(device_, plan.steps.size() + 1);
  vulkan::CommandBuffer commands(pool_);
  record(plan, commands, &timestamps);

  std::vector<std::vector<double>> samples(plan.steps.size());
  const auto warm_at = std::chrono::steady_clock::now() + warm_up;
  do {
    submit(plan, commands, table);
  } while (std::chrono::steady_clock::now() < warm_at);
  for (int sample = 0; sample < kSamples; ++sample) {
    submit(plan, commands, table);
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
