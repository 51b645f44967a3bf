#include <fmt/format.h>

#include "base/dump.h"
#include "base/platform.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "passes/passes.h"

namespace pumice::passes {

void optimize(ir::Graph& graph, ir::Symbols& symbols, const DeviceProfile& profile, const Options& options,
              const Widenings& widenings) {
  static const bool verifies_each_pass = platform::environment_variable("PUMICE_VERIFY") == "1";
  const auto run = [&](const char* name, auto pass, auto&... arguments) {
    pass(graph, arguments...);
    if (dumping()) dump(fmt::format("{}.ir", name), to_string(graph));
    if (verifies_each_pass) verify(graph, name);
  };
  run("lowered", remove_dead_nodes);
  run("tie", tie_constants);
  run("long-rows", split_long_rows, symbols, profile);
  const Uses uses(graph);
  if (options.half_precision) plan_precision(graph, uses, widenings);
  run("roundings", keep_roundings, uses);
  run("exact-functions", make_functions_exact, uses);
  if (options.fuse) {
    run("inline-views", inline_views);
    run("int8", multiply_int8s);
    run("hoist-scales", hoist_scales, uses);
  }
  run("fold-constants", fold_constants);
  run("separate-norms", separate_large_norms, symbols, profile);
  if (options.fuse) run("fuse", fuse, profile);
  if (options.half_precision) run("narrow", narrow_tensors, uses, widenings);
  run("stores", round_at_stores, profile);
  if (options.fuse) run("attention", match_attention, profile);
  run("split-norms", split_large_norms, symbols, profile);
  run("layout", choose_layouts);
  if (options.fuse) {
    run("upsampling", shrink_upsampled_filters, uses);
    run("winograd", use_winograd, symbols, uses, profile, options);
  }
  run("flatten", flatten_contractions);
  if (options.half_precision) measure_weights(graph);
  if (options.fuse) {
    run("projections", fuse_projections, profile);
    run("siblings", merge_siblings, profile);
  }
  if (options.half_precision && options.fuse) run("norms", fold_norms, profile, widenings);
  run("scale-weights", scale_weights, profile);
  if (options.half_precision) list_wide_tensors(graph);
  if (options.fuse) {
    run("gates", fuse_gates, profile);
    run("concats", concatenate_in_place);
  }
  run("pack", pack_weights, profile, options.half_precision);
  if (options.fuse) {
    run("inline-norms", inline_norms, symbols, profile);
    run("head-norms", fuse_head_norms);
    run("hidden-layers", inline_hidden_layers, profile);
  }
  identify_folded_tensors(graph);
  verify(graph, "all passes");  // Always, since an error is better than a wrong answer.
  run("share-shaders", share_shaders);
}

void fuse(ir::Graph& graph, const DeviceProfile& profile) {
  // In order of preference: a formula that was duplicated, or moved into a Concat, has lost its place in an epilogue.
  while (inline_into_reader(graph, IntoConcats::kNo) || fuse_epilogues(graph) ||
         inline_into_reader(graph, IntoConcats::kYes) || fuse_rows(graph, profile) || duplicate_cheap_formulas(graph)) {
    remove_dead_nodes(graph);
  }
}

}  // namespace pumice::passes
