#include "runtime/execution/recording.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <span>
#include <utility>

#include "base/numbers.h"
#include "ir/evaluate.h"
#include "program/shader_reports.h"
#include "runtime/execution/range_checks.h"

namespace pumice::runtime {
namespace {

using program::Dispatch;
using program::Word;

// However little it does, a dispatch and its barrier take microseconds.
constexpr double kMaxDispatchesInPart = 8192;

// Gives the command buffer for a dispatch of so much work.
using CommandSource = std::function<vulkan::CommandBuffer&(double work)>;

// Cuts a recording into submissions.
class Parts {
 public:
  Parts(const DeviceProfile& profile, vulkan::CommandPool& pool, Recording spare)
      : most_work_(static_cast<double>(profile.max_submission_work)), pool_(pool), spare_(std::move(spare)) {
    begin_part();
  }

  vulkan::CommandBuffer& with_room_for(double work) {
    if (work == 0) return parts_.back();
    work = std::max(work, most_work_ / kMaxDispatchesInPart);
    if (work_in_part_ > 0 && work_in_part_ + work > most_work_) {
      end_part();
      begin_part();
    }
    work_in_part_ += work;
    return parts_.back();
  }

  Recording finish() && {
    end_part();
    return std::move(parts_);
  }

 private:
  void begin_part() {
    if (spare_.empty()) spare_.emplace_back(pool_);
    parts_.push_back(std::move(spare_.back()));
    spare_.pop_back();
    parts_.back().begin();
    work_in_part_ = 0;
  }

  void end_part() {
    parts_.back().full_barrier();
    parts_.back().end();
  }

  double most_work_;
  vulkan::CommandPool& pool_;
  Recording spare_;
  Recording parts_;
  double work_in_part_ = 0;
};

class Recorder {
 public:
  Recorder(const DeviceProfile& profile, CommandSource source) : profile_(profile), source_(std::move(source)) {}

  void record(std::span<const PlacedPlan> plans, vulkan::Timestamps* timestamps) {
    write_spilled_parameters(plans);
    if (timestamps) {
      add_timed(plans.front(), *timestamps);
    } else {
      add_side_by_side(plans);
    }
  }

 private:
  vulkan::CommandBuffer& commands() { return source_(0); }

  void add_timed(const PlacedPlan& placed, vulkan::Timestamps& timestamps) {
    commands().reset(timestamps);
    commands().timestamp(timestamps, 0);
    for (uint32_t count = 0; const Dispatch& dispatch : placed.plan.dispatches) {
      if (count > 0) commands().compute_barrier();
      add(placed, dispatch);
      commands().timestamp(timestamps, ++count);
    }
  }

  void add_side_by_side(std::span<const PlacedPlan> plans) {
    std::vector<std::span<const Dispatch>> rests;
    for (const PlacedPlan& placed : plans) rests.emplace_back(placed.plan.dispatches);
    while (true) {
      for (size_t i = 0; i < plans.size(); ++i) rests[i] = add_level(plans[i], rests[i]);
      if (std::ranges::all_of(rests, std::ranges::empty)) return;
      commands().compute_barrier();
    }
  }

  // Returns the dispatches after the first level.
  std::span<const Dispatch> add_level(const PlacedPlan& placed, std::span<const Dispatch> dispatches) {
    size_t count = 0;
    for (; count < dispatches.size() && dispatches[count].level == dispatches[0].level; ++count)
      add(placed, dispatches[count]);
    return dispatches.subspan(count);
  }

  static uint64_t relocated(const PlacedPlan& placed, const Word& word) {
    switch (word.base) {
      case Word::Base::kArena: return placed.arena.address() + word.value;
      case Word::Base::kCounters: return placed.counters.address() + word.value;
      case Word::Base::kFaultRecord: return placed.fault_record.address() + word.value;
      case Word::Base::kWeight: return placed.resources.weights[word.value];
      case Word::Base::kNone: break;
    }
    return word.value;
  }

  void relocate_parameters(const PlacedPlan& placed, const Dispatch& dispatch) {
    words_.clear();
    for (const Word& word : placed.plan.parameters(dispatch)) words_.push_back(relocated(placed, word));
  }

  void write_spilled_parameters(std::span<const PlacedPlan> plans) {
    bool any = false;
    for (const PlacedPlan& placed : plans) {
      for (const Dispatch& dispatch : placed.plan.dispatches) {
        if (!dispatch.spill_offset) continue;
        relocate_parameters(placed, dispatch);
        const auto bytes = std::as_bytes(std::span(words_));
        commands().write(placed.arena.part(*dispatch.spill_offset, std::ssize(bytes)), bytes);
        any = true;
      }
    }
    if (any) commands().full_barrier();
  }

  // One axis of a grid may be too short for all the workgroups, so they are arranged in rows. A dispatch that is too
  // much work for one submission is cut into pieces of a few rows each.
  void add(const PlacedPlan& placed, const Dispatch& dispatch) {
    const LoadedShader& shader = placed.resources.shaders[dispatch.shader];
    const double submissions = std::ceil(dispatch.work / static_cast<double>(profile_.max_submission_work));
    const auto most_pieces = static_cast<double>(std::min(dispatch.workgroups, profile_.max_groups));
    const int64_t pieces = shader.is_divisible ? static_cast<int64_t>(std::clamp(submissions, 1.0, most_pieces)) : 1;
    const int64_t rows = std::max(ceil_div(dispatch.workgroups, profile_.max_groups), pieces);
    const int64_t columns = ceil_div(dispatch.workgroups, rows);

    // The push constants are the parameters, or else their address, and then the piece's first row.
    if (dispatch.spill_offset) {
      words_.assign(1, placed.arena.address() + *dispatch.spill_offset);
    } else {
      relocate_parameters(placed, dispatch);
    }
    words_.emplace_back();
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t first_row = rows * piece / pieces;
      words_.back() = first_row;
      vulkan::CommandBuffer& into = source_(std::max(dispatch.work, 1.0) / static_cast<double>(pieces));
      into.begin_label(shader.label);
      into.dispatch(*shader.pipeline, std::as_bytes(std::span(words_)), columns,
                    rows * (piece + 1) / pieces - first_row);
      into.end_label();
    }
  }

  const DeviceProfile& profile_;
  CommandSource source_;
  std::vector<uint64_t> words_;
};

}  // namespace

Recording record(std::span<const PlacedPlan> plans, const DeviceProfile& profile, vulkan::CommandPool& pool,
                 Recording spare, vulkan::Timestamps* timestamps) {
  Parts parts(profile, pool, std::move(spare));
  Recorder(profile, [&](double work) -> auto& { return parts.with_room_for(work); }).record(plans, timestamps);
  return std::move(parts).finish();
}

void record_whole(vulkan::CommandBuffer& commands, const PlacedPlan& placed, const DeviceProfile& profile) {
  Recorder(profile, [&](double) -> auto& { return commands; }).record({&placed, 1}, nullptr);
}

int64_t range_flag_bytes(const program::Plan& plan) {
  return std::ssize(plan.range_checks) * int64_t{sizeof(program::RangeFlags)};
}

void record_header(vulkan::CommandBuffer& commands, const PlacedPlan& placed, AddressTable table) {
  std::vector<std::byte> header(placed.plan.range_flags_offset + range_flag_bytes(placed.plan));
  std::ranges::copy(std::as_bytes(table), header.begin());
  commands.write(placed.arena, header);
}

void throw_if_failed(const program::Plan& plan, const Resources& resources, const std::byte* range_flags,
                     const std::byte* fault_record) {
  // Ranges are checked before indices, since an overflow may be what made an index bad.
  if (!plan.range_checks.empty()) {
    const auto* flags = reinterpret_cast<const program::RangeFlags*>(range_flags);
    throw_unless_all_fit(plan, resources.shaders, {flags, plan.range_checks.size()});
  }
  program::FaultRecord fault;
  std::memcpy(&fault, fault_record, sizeof(fault));
  if (fault.site != 0) ir::reject_index(plan.sites.at(fault.site - 1), fault.index, fault.extent);
}

}  // namespace pumice::runtime
