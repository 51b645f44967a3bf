#include "ir/loops.h"

#include <bit>

#include "base/error.h"

namespace pumice::ir {

GemmLoops GemmLoops::of(const Node& node) {
  ensure(node.as<Contract>() && node.kept.size() == 3 && node.reduced.size() == 1, "a GEMM has four loops");
  return {node.kept[0], node.kept[1], node.kept[2], node.reduced[0]};
}

void GemmLoops::assign_to(Node& node) const {
  node.kept = {batch, m, n};
  node.reduced = {k};
}

GemmLoops GemmLoops::extents() const { return {extent_of(batch), extent_of(m), extent_of(n), extent_of(k)}; }

GemmLoops GemmLoops::typical_extents(const Node& node) {
  const GemmLoops all = of(node).extents();
  const auto& groups = node.as<Contract>()->groups;
  return groups ? GemmLoops{groups->count, groups->typical_rows, all.n, all.k} : all;
}

AttentionLoops AttentionLoops::of(const Node& node) {
  ensure(node.as<Attention>() && node.kept.size() == 3 && node.reduced.size() == 2, "Attention has five loops");
  return {node.kept[0], node.kept[1], node.kept[2], node.reduced[0], node.reduced[1]};
}

AttentionLoops AttentionLoops::extents() const {
  return {extent_of(batch), extent_of(query), extent_of(value_channel), extent_of(key), extent_of(key_channel)};
}

TransformLoops TransformLoops::of(const Node& node) {
  ensure(node.as<Transform>() && node.kept.size() == 3 && node.reduced.size() == 2, "a Transform has five loops");
  return {node.kept[0], node.kept[1], node.kept[2], node.reduced[0], node.reduced[1]};
}

void TransformLoops::assign_to(Node& node) const {
  node.kept = {tile, row, column};
  node.reduced = {source_row, source_column};
}

Dim extent_of(const Dim& loop) { return extents_of({loop})[0]; }

Dim fresh_variable(const Index& loops, const Dim& extent) {
  uint64_t used = 0;
  for (const Dim& loop : loops) used |= loop.dependence().variables;
  return Dim::variable(std::countr_one(used), extent);
}

StripMined::StripMined(const Dim& strips, int64_t width)
    : inner(Dim::variable(kMaxVariables - 1, width)), index(Dim::variable(kMaxVariables - 2, strips) * width + inner) {}

}  // namespace pumice::ir
