#include "runtime/execution/recording.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "base/numbers.h"

namespace pumice::runtime {
namespace {

// However little it does, a dispatch and its barrier take microseconds.
constexpr double kMaxDispatchesInPart = 8192;

class Recorder {
 public:
  Recorder(const Workspace& workspace, const DeviceProfile& profile, vulkan::CommandPool& pool, Recording spare)
      : arena_(workspace.arena),
        bases_{0, arena_.address(), workspace.counters.address(), workspace.fault_record.address()},
        profile_(profile),
        pool_(pool),
        spare_(std::move(spare)) {}

  Recording record(const Plan& plan, vulkan::Timestamps* timestamps) && {
    begin_part();
    write_spilled_parameters(plan);
    if (timestamps) {
      commands().reset(*timestamps);
      commands().timestamp(*timestamps, 0);
    }
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      if (i > 0 && (timestamps || plan.steps[i].level != plan.steps[i - 1].level)) commands().compute_barrier();
      dispatch(plan.steps[i]);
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

  // Valid until the next call.
  std::span<const std::byte> parameters_of(const Plan::Step& step) {
    words_.clear();
    for (const Plan::Word& word : step.parameters)
      words_.push_back(bases_[static_cast<size_t>(word.base)] + word.offset);
    return std::as_bytes(std::span(words_));
  }

  void write_spilled_parameters(const Plan& plan) {
    bool any = false;
    for (const Plan::Step& step : plan.steps) {
      if (!step.shader->spills_parameters) continue;
      const auto bytes = parameters_of(step);
      commands().write({&arena_, step.spill_offset, std::ssize(bytes)}, bytes);
      any = true;
    }
    if (any) commands().full_barrier();
  }

  // The groups are folded into rows. A step that is too long for one submission takes a few rows in each.
  void dispatch(const Plan::Step& step) {
    const double submissions = std::ceil(step.work / static_cast<double>(profile_.max_submission_work));
    const auto most_pieces = static_cast<double>(std::min(step.groups, profile_.max_groups));
    const int64_t pieces =
        step.shader->is_divisible ? static_cast<int64_t>(std::clamp(submissions, 1.0, most_pieces)) : 1;
    const int64_t rows = std::max(ceil_div(step.groups, profile_.max_groups), pieces);
    const int64_t columns = ceil_div(step.groups, rows);

    const std::array spill_address{arena_.address() + step.spill_offset};
    const auto constants =
        step.shader->spills_parameters ? std::as_bytes(std::span(spill_address)) : parameters_of(step);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t first_row = rows * piece / pieces;
      make_room_for(step.work / static_cast<double>(pieces));
      commands().begin_label(step.shader->label);
      commands().dispatch(*step.shader->pipeline, constants, columns, rows * (piece + 1) / pieces - first_row,
                          first_row);
      commands().end_label();
    }
  }

  const vulkan::Buffer& arena_;
  std::array<uint64_t, 4> bases_;  // For each Plan::Base.
  const DeviceProfile& profile_;
  vulkan::CommandPool& pool_;
  Recording spare_;
  Recording parts_;
  double work_in_part_ = 0;
  std::vector<uint64_t> words_;
};

}  // namespace

Recording record(const Plan& plan, const Workspace& workspace, const DeviceProfile& profile, vulkan::CommandPool& pool,
                 Recording spare, vulkan::Timestamps* timestamps) {
  return Recorder(workspace, profile, pool, std::move(spare)).record(plan, timestamps);
}

}  // namespace pumice::runtime
