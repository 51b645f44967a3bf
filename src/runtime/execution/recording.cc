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
  Recorder(const program::Plan& plan, const Resources& resources, const Workspace& workspace,
           const DeviceProfile& profile, vulkan::CommandPool& pool, Recording spare)
      : plan_(plan),
        resources_(resources),
        workspace_(workspace),
        profile_(profile),
        pool_(pool),
        spare_(std::move(spare)) {}

  Recording record(vulkan::Timestamps* timestamps) && {
    begin_part();
    write_spilled_parameters();
    if (timestamps) {
      commands().reset(*timestamps);
      commands().timestamp(*timestamps, 0);
    }
    const std::vector<Dispatch>& dispatches = plan_.dispatches;
    for (size_t i = 0; i < dispatches.size(); ++i) {
      if (i > 0 && (timestamps || dispatches[i].level != dispatches[i - 1].level)) commands().compute_barrier();
      add(dispatches[i]);
      if (timestamps) commands().timestamp(*timestamps, i + 1);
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

  uint64_t relocated(const Word& word) const {
    switch (word.base) {
      case Word::Base::kArena: return workspace_.arena.address() + word.value;
      case Word::Base::kCounters: return workspace_.counters.address() + word.value;
      case Word::Base::kFaultRecord: return workspace_.fault_record.address() + word.value;
      case Word::Base::kWeight: return resources_.weights[word.value];
      case Word::Base::kNone: break;
    }
    return word.value;
  }

  // The bytes are valid until the next call.
  std::span<const std::byte> parameters_of(const Dispatch& dispatch) {
    words_.clear();
    for (const Word& word : plan_.parameters(dispatch)) words_.push_back(relocated(word));
    return std::as_bytes(std::span(words_));
  }

  std::span<const std::byte> push_constants_of(const Dispatch& dispatch) {
    if (!dispatch.spill_offset) return parameters_of(dispatch);
    words_.assign(1, workspace_.arena.address() + *dispatch.spill_offset);
    return std::as_bytes(std::span(words_));
  }

  void write_spilled_parameters() {
    bool any = false;
    for (const Dispatch& dispatch : plan_.dispatches) {
      if (!dispatch.spill_offset) continue;
      const auto bytes = parameters_of(dispatch);
      commands().write({&workspace_.arena, *dispatch.spill_offset, std::ssize(bytes)}, bytes);
      any = true;
    }
    if (any) commands().full_barrier();
  }

  // One axis of a grid may be too short for all the workgroups, so they are arranged in rows. A dispatch that is too
  // much work for one submission is cut into pieces of a few rows each.
  void add(const Dispatch& dispatch) {
    const LoadedShader& shader = resources_.shaders[dispatch.shader];
    const double submissions = std::ceil(dispatch.work / static_cast<double>(profile_.max_submission_work));
    const auto most_pieces = static_cast<double>(std::min(dispatch.workgroups, profile_.max_groups));
    const int64_t pieces = shader.is_divisible ? static_cast<int64_t>(std::clamp(submissions, 1.0, most_pieces)) : 1;
    const int64_t rows = std::max(ceil_div(dispatch.workgroups, profile_.max_groups), pieces);
    const int64_t columns = ceil_div(dispatch.workgroups, rows);

    const auto constants = push_constants_of(dispatch);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t first_row = rows * piece / pieces;
      make_room_for(dispatch.work / static_cast<double>(pieces));
      commands().begin_label(shader.label);
      commands().dispatch(*shader.pipeline, constants, columns, rows * (piece + 1) / pieces - first_row, first_row);
      commands().end_label();
    }
  }

  const program::Plan& plan_;
  const Resources& resources_;
  const Workspace& workspace_;
  const DeviceProfile& profile_;
  vulkan::CommandPool& pool_;
  Recording spare_;
  Recording parts_;
  double work_in_part_ = 0;
  std::vector<uint64_t> words_;
};

}  // namespace

Recording record(const program::Plan& plan, const Resources& resources, const Workspace& workspace,
                 const DeviceProfile& profile, vulkan::CommandPool& pool, Recording spare,
                 vulkan::Timestamps* timestamps) {
  return Recorder(plan, resources, workspace, profile, pool, std::move(spare)).record(timestamps);
}

}  // namespace pumice::runtime
