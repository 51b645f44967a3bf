#include "runtime/execution/external_run.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "program/shader_reports.h"

namespace pumice::runtime {
namespace {

using program::Binding;
using program::Cache;
using vulkan::Region;

constexpr int64_t kFaultBytes = sizeof(program::FaultRecord);

int64_t counters_offset(const program::Plan& plan) { return round_up(plan.arena_bytes, vulkan::kBufferAlignment); }
int64_t counter_bytes(const program::Plan& plan) { return plan.counters * int64_t{sizeof(uint32_t)}; }
int64_t rng_state_offset(const program::Plan& plan) {
  return round_up(counters_offset(plan) + counter_bytes(plan), vulkan::kBufferAlignment);
}

bool overlap(const Region& a, const Region& b) {
  return std::min(a.bytes, b.bytes) > 0 && a.address() < b.address() + b.bytes && b.address() < a.address() + a.bytes;
}

// Kernels read and write in any order, so only a KV cache may be in one buffer with its result.
const program::Plan& plan_for(const program::Program& program, const LoadedPlan& loaded, std::span<const Region> inputs,
                              std::span<const Region> results, const Region& temporary) {
  const bool is_in_place =
      loaded.in_place && std::ranges::all_of(program.caches, [&](const Cache& cache) {
        const Region& past = inputs[cache.input];
        return past.address() == results[cache.result].address() && past.bytes == results[cache.result].bytes;
      });
  for (size_t result = 0; result < results.size(); ++result) {
    for (size_t other = 0; other < result; ++other) {
      if (overlap(results[other], results[result])) reject("output {} overlaps output {}", result, other);
    }
    for (size_t input = 0; input < inputs.size(); ++input) {
      const auto is_this_pair = [&](const Cache& cache) { return cache.input == input && cache.result == result; };
      if (overlap(inputs[input], results[result]) &&
          !(is_in_place && std::ranges::any_of(program.caches, is_this_pair)))
        reject("output {} overlaps input {}", result, input);
    }
  }
  for (const auto& tensors : {inputs, results}) {
    if (std::ranges::any_of(tensors, [&](const Region& tensor) { return overlap(tensor, temporary); }))
      reject("the temporary memory overlaps an input or an output");
  }
  return is_in_place ? *loaded.in_place : *loaded.plan;
}

}  // namespace

int64_t ExternalRun::temporary_bytes(const LoadedPlan& loaded) {
  return rng_state_offset(*loaded.plan) + vulkan::kBufferAlignment;
}

ExternalRun::ExternalRun(vulkan::CommandBuffer& commands, const LoadedProgram& program, const LoadedPlan& loaded,
                         std::span<const Region> inputs, std::span<const std::byte> rng_state,
                         std::span<const Region> results, Region temporary, const DeviceProfile& profile,
                         BufferPool& reports)
    : plan_(plan_for(program.program(), loaded, inputs, results, temporary)),
      resources_(program.resources()),
      report_(reports.acquire(kFaultBytes + range_flag_bytes(plan_))) {
  std::vector<Region> sources(inputs.begin(), inputs.end());
  const Region state = temporary.part(rng_state_offset(plan_), std::ssize(rng_state));
  if (!rng_state.empty()) sources.back() = state;
  std::vector<uint64_t> table;
  for (const Binding& binding : program.program().bindings)
    table.push_back(
        (binding.kind == Binding::Kind::kInput ? sources[binding.index] : results[binding.index]).address());
  const Region report{report_.get(), 0, report_->size()};
  const PlacedPlan placed{plan_, resources_, temporary.part(0, plan_.arena_bytes),
                          temporary.part(counters_offset(plan_), counter_bytes(plan_)), report.part(0, kFaultBytes)};

  // The commands clear the report themselves, since the application may submit them again.
  std::fill_n(report_->mapped(), report.bytes, std::byte{});
  commands.fill_zero(placed.fault_record);
  commands.fill_zero(placed.counters);
  commands.write(state, rng_state);
  record_header(commands, placed, table);
  commands.full_barrier();
  record_whole(commands, placed, profile);
  commands.full_barrier();
  if (const int64_t bytes = range_flag_bytes(plan_); bytes > 0) {
    commands.copy(report.part(kFaultBytes, bytes), placed.arena.part(plan_.range_flags_offset, bytes));
    commands.full_barrier();
  }
}

void ExternalRun::check() const {
  throw_if_failed(plan_, resources_, report_->mapped() + kFaultBytes, report_->mapped());
}

}  // namespace pumice::runtime
