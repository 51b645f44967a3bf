#include "runtime/execution/recording.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "base/numbers.h"

namespace pumice::runtime {
namespace {

using program::Dispatch;
using program::Word;

// However little it does, a dispatch and its barrier take microseconds.
constexpr double kMaxDispatchesInPart = 8192;

class Recorder {
 public:
  Recorder(const DeviceProfile& profile, vulkan::CommandPool& pool, Recording spare)
      : profile_(profile), pool_(pool), spare_(std::move(spare)) {}

  Recording record(std::span<const PlacedPlan> plans, vulkan::Timestamps* timestamps) && {
    begin_part();
    write_spilled_parameters(plans);
    if (timestamps) {
      add_timed(plans.front(), *timestamps);
    } else {
      add_side_by_side(plans);
    }
    end_part();
    return std::move(parts_);
  }

 private:
  vulkan::CommandBuffer& commands() { return parts_.back(); }

  void begin_part() {
    if (spare_.empty()) spare_.emplace_back(pool_);
    parts_.push_back(std::move(spare_.back()));
    spare_.pop_back();
    commands().begin();
    work_in_part_ = 0;
  }

  void end_part() {
    commands().full_barrier();
    commands().end();
  }

  void make_room_for(double work) {
    const auto most = static_cast<double>(profile_.max_submission_work);
    work = std::max(work, most / kMaxDispatchesInPart);
    if (work_in_part_ > 0 && work_in_part_ + work > most) {
      end_part();
      begin_part();
    }
    work_in_part_ += work;
  }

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

  // The bytes are valid until the next call.
  std::span<const std::byte> parameters_of(const PlacedPlan& placed, const Dispatch& dispatch) {
    words_.clear();
    for (const Word& word : placed.plan.parameters(dispatch)) words_.push_back(relocated(placed, word));
    return std::as_bytes(std::span(words_));
  }

  std::span<const std::byte> push_constants_of(const PlacedPlan& placed, const Dispatch& dispatch, int64_t first_row) {
    if (dispatch.spill_offset) {
      words_.assign(1, placed.arena.address() + *dispatch.spill_offset);
    } else {
      parameters_of(placed, dispatch);
    }
    words_.push_back(first_row);
    return std::as_bytes(std::span(words_));
  }

  void write_spilled_parameters(std::span<const PlacedPlan> plans) {
    bool any = false;
    for (const PlacedPlan& placed : plans) {
      for (const Dispatch& dispatch : placed.plan.dispatches) {
        if (!dispatch.spill_offset) continue;
        const auto bytes = parameters_of(placed, dispatch);
        commands().write({&placed.arena, *dispatch.spill_offset, std::ssize(bytes)}, bytes);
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

    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t first_row = rows * piece / pieces;
      make_room_for(dispatch.work / static_cast<double>(pieces));
      commands().begin_label(shader.label);
      commands().dispatch(*shader.pipeline, push_constants_of(placed, dispatch, first_row), columns,
                          rows * (piece + 1) / pieces - first_row);
      commands().end_label();
    }
  }

  const DeviceProfile& profile_;
  vulkan::CommandPool& pool_;
  Recording spare_;
  Recording parts_;
  double work_in_part_ = 0;
  std::vector<uint64_t> words_;
};

}  // namespace

Recording record(std::span<const PlacedPlan> plans, const DeviceProfile& profile, vulkan::CommandPool& pool,
                 Recording spare, vulkan::Timestamps* timestamps) {
  return Recorder(profile, pool, std::move(spare)).record(plans, timestamps);
}

}  // namespace pumice::runtime
