#include "runtime/execution/range_checks.h"

#include <fmt/format.h>

#include <algorithm>

namespace pumice::runtime {
namespace {

using Kind = ir::Narrowing::Kind;

// A reason, in the words for each kind of narrowing.
struct Reason {
  std::string_view of_result;
  std::string_view of_operands;

  std::string_view operator()(Kind kind) const {
    if (kind == Kind::kNorm) return "a run had a row that this norm could not take while folded into a product";
    return kind == Kind::kResult ? of_result : of_operands;
  }
};
constexpr Reason kCancelled{"in a run, a norm took off a mean that left too few of its digits"};
constexpr Reason kOverflowed{"its result overflowed fp16 in a run", "an operand overflowed fp16 in a run"};
constexpr Reason kVanished{"its result was too small for fp16 in a run", "an operand was too small for fp16 in a run"};
constexpr Reason kCameNear{"its result nearly overflowed fp16 in a run", "an operand nearly overflowed fp16 in a run"};

bool has_vanished(const program::RangeFlags& raised) {
  return raised.subnormal != 0 && (raised.normal | raised.large | raised.overflowed | raised.infinite) == 0;
}

}  // namespace

std::string DoesNotFitHalf::warning() const {
  return fmt::format(
      "Pumice repeated a run, and keeps more of the model in fp32 from now on, because of {}: {}. "
      "`pumice explain --precision fp16` shows what stays wide for an input.",
      findings[0].first.node, findings[0].second);
}

void throw_unless_all_fit(const program::Plan& plan, const ShaderTable& shaders,
                          std::span<const program::RangeFlags> flags) {
  DoesNotFitHalf failure;
  const auto add = [&](size_t check, const Reason& reason) {
    const auto [shader, index] = plan.range_checks[check];
    for (const ir::Narrowing& narrowing : shaders[shader].range_checks[index])
      failure.findings.emplace_back(narrowing, reason(narrowing.kind));
  };
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i].overflowed != 0) add(i, kOverflowed);
    if (has_vanished(flags[i])) add(i, kVanished);
    if (flags[i].cancelled != 0) add(i, kCancelled);
  }
  if (failure.findings.empty()) {
    if (std::ranges::any_of(flags, &program::RangeFlags::infinite)) throw DoesNotFitHalf();
    return;
  }

  const auto is_norm = [](const auto& finding) { return finding.first.kind == Kind::kNorm; };
  if (is_norm(failure.findings[0])) {
    // A folded norm that has lost its digits gives noise, so what the later checks saw means nothing.
    std::erase_if(failure.findings, std::not_fn(is_norm));
  } else {
    // The program is compiled again in any case, so near misses are widened too: the next input may be a little larger.
    for (size_t i = 0; i < flags.size(); ++i) {
      if (flags[i].large != 0 && flags[i].overflowed == 0) add(i, kCameNear);
    }
  }
  throw failure;
}

}  // namespace pumice::runtime
