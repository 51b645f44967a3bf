#include <fmt/format.h>

#include "base/dump.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "passes/passes.h"

namespace pumice::passes {

void optimize(ir::Graph& graph, const DeviceProfile& profile, const Options& options) {
  const auto run = [&](const char* name, auto pass, const auto&... arguments) {
    pass(graph, arguments...);
    if (!dumping()) return;
    dump(fmt::format("{}.ir", name), to_string(graph));
    verify(graph);
  };
  run("lowered", remove_dead_nodes);
  run("exact-quotients", make_quotients_exact);
  if (options.fuse) {
    run("inline-views", inline_views);
    run("bytes", multiply_bytes);
    run("hoist-scales", hoist_scales);
  }
  run("fold-constants", fold_constants);
  if (options.fuse) run("fuse", fuse);
  run("precision", choose_precision, options.half_precision);
  if (options.fuse) run("attention", match_attention, profile);
  run("layout", choose_layouts);
  run("flatten", flatten_contractions);
  run("words", pack_bytes);
  if (options.fuse) run("siblings", merge_siblings);
  if (options.fuse && options.half_precision) run("norms", fold_norms, profile);
  run("pack", pack_weights, profile, options.half_precision);
  identify_folded_tensors(graph);
  verify(graph);
}

void fuse(ir::Graph& graph) {
  // In order of preference: duplicating a formula would deny it a place in an epilogue.
  while (inline_into_reader(graph) || fuse_epilogues(graph) || fuse_rows(graph) || duplicate_cheap_formulas(graph)) {
    remove_dead_nodes(graph);
  }
}

}  // namespace pumice::passes
