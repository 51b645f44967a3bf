#include "ops/lowering/pieces.h"

#include <algorithm>
#include <utility>

namespace pumice::ops {

Operators in_pieces(Operator row, const std::vector<Piece>& pieces) {
  row.lower = [pieces](Call& op) {
    const Node& whole = op.node();
    const auto named = std::ranges::max(whole.outputs);
    Model model;
    std::vector<std::string> carried;
    for (size_t n = 0; n < pieces.size(); ++n) {
      Node& piece = model.nodes.emplace_back(whole);
      piece.domain = kInternalDomain;
      piece.op = pieces[n].name;
      piece.part_of = describe(whole);
      piece.inputs = ir::join(std::exchange(carried, {}), whole.inputs);
      if (n + 1 == pieces.size()) break;
      for (size_t i = 0; i < pieces[n + 1].carried; ++i) carried.push_back(fmt::format("{}\n{}.{}", named, n, i));
      piece.outputs = carried;
    }
    return model;
  };
  Operators rows{row};
  for (const Piece& piece : pieces) {
    rows.push_back({.name = piece.name, .types = kAnyType, .lower = piece.lower, .domain = kInternalDomain});
  }
  return rows;
}

}  // namespace pumice::ops
