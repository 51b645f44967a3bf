// Chooses how attention is cut into workgroups: the kind of kernel, and its blocks of queries and keys.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "hardware/architecture.h"
#include "kernels/attention/layout.h"

namespace pumice::kernels::attention {

class Tiling {
 public:
  // `fragment` outlives it.
  Tiling(const DeviceProfile& profile, const Fragment& fragment, const Problem& problem);

  AttentionVariant best() const;
  // All that fit the device, each once, and the best first.
  std::vector<AttentionVariant> candidates() const;
  // The best that needs clearly fewer registers than `variant`, or has clearly more to spare.
  std::optional<AttentionVariant> smaller(const AttentionVariant& variant) const;
  // Those that need no matrix units. There is none if the heads are too wide for the device.
  std::vector<AttentionVariant> simt_candidates() const;
  // What `best` falls back on in fp16.
  AttentionVariant smallest_on_matrix_units() const;

  bool fits(const AttentionVariant& variant) const;
  Layout layout(const AttentionVariant& variant) const { return {profile_, fragment_, problem_, variant}; }
  // The blocks of queries in the whole batch.
  int64_t query_blocks(const AttentionVariant& variant) const;

 private:
  std::vector<AttentionVariant> unranked() const;
  AttentionVariant best_on_matrix_units() const;
  std::optional<AttentionVariant> for_decoding() const;
  std::optional<AttentionVariant> for_idle_units() const;
  std::optional<AttentionVariant> for_wide_heads() const;
  std::vector<AttentionVariant> decoding_candidates() const;
  std::vector<AttentionVariant> simt_with_head_slices() const;
  AttentionVariant best_simt() const;
  double estimate_simt_time(const AttentionVariant& variant) const;
  // The share of its registers that a thread is estimated to need.
  double register_pressure(const AttentionVariant& variant) const;
  int usual_subgroups() const;
  int64_t head_size() const { return std::max(problem_.key_size, problem_.value_size); }
  bool has_small_heads(const AttentionVariant& variant) const;

  AttentionVariant on_matrix_units(int subgroups, int key_fragments) const;
  AttentionVariant with_key_slices(int query_fragments, int key_slices) const;
  AttentionVariant with_head_slices(int head_slices) const;
  AttentionVariant decoding(int subgroups, int most_queries) const;
  AttentionVariant simt(int query_lanes, int lane_queries, const Architecture::Attention::SimtBlock& block,
                        int head_slices = 1) const;

  const DeviceProfile& profile_;
  const Fragment& fragment_;
  const Architecture::Attention& table_;
  Problem problem_;
  int64_t units_;
};

}  // namespace pumice::kernels::attention
