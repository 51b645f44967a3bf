// A tied embedding is one table that a model both gathers from and multiplies by. An exporter writes a Reshape or a
// Transpose between the two uses, and ONNX Runtime folds that into a second constant. This finds the copy, and has its
// readers take the table instead, so that packing can keep one of them on the device.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <set>
#include <unordered_map>

#include "base/numbers.h"
#include "base/parallel.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/weights/tables.h"

namespace pumice::passes {

using namespace ir;

namespace {

std::set<TensorId> gathered_tables(const Graph& graph) {
  std::set<TensorId> tables;
  for (const Node& node : graph.nodes) {
    for (const Expr& load : node.loads()) {
      const Tensor& tensor = graph.tensors[load.id()];
      if (tensor.contents && is_large(tensor) && graph.offset_of(load).dependence().device) tables.insert(load.id());
    }
  }
  return tables;
}

bool is_transpose(const Constant& a, const Constant& b) {
  if (a.type() != b.type() || bit_size(a.type()) < 8 || a.shape().size() != 2 ||
      b.shape() != std::vector{a.shape()[1], a.shape()[0]})
    return false;
  const int64_t rows = a.shape()[0];
  const int64_t columns = a.shape()[1];
  const int size = byte_size(a.type());
  constexpr int64_t kBand = 64;  // Rows at a time, so that both are read in whole cache lines.
  std::atomic<bool> differs = false;
  parallel_for(pumice::ceil_div(rows, kBand), [&](size_t band) {
    const int64_t first = static_cast<int64_t>(band) * kBand;
    for (int64_t column = 0; column < columns && !differs; ++column) {
      for (int64_t row = first; row < std::min(first + kBand, rows); ++row) {
        if (std::memcmp(&a.bytes()[(row * columns + column) * size], &b.bytes()[(column * rows + row) * size], size) !=
            0)
          differs = true;
      }
    }
  });
  return !differs;
}

}  // namespace

void tie_constants(Graph& graph) {
  struct Original {
    TensorId table = -1;
    bool is_transposed = false;
  };
  std::unordered_map<TensorId, Original> originals;
  const std::set<TensorId> tables = gathered_tables(graph);
  for (const TensorId table : tables) {
    const Constant& own = *graph.tensors[table].contents;
    for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
      const auto& other = graph.tensors[id].contents;
      if (!other || tables.contains(id)) continue;
      if (other->hash_of_elements() == own.hash_of_elements()) {
        originals.insert({id, {table, false}});
      } else if (is_transpose(own, *other)) {
        originals.insert({id, {table, true}});
      }
    }
  }
  if (originals.empty()) return;

  Rewriter redirect([&](const Expr& part) -> std::optional<Expr> {
    const auto found = part.op() == Op::kLoad ? originals.find(part.id()) : originals.end();
    if (found == originals.end()) return std::nullopt;
    const auto [table, is_transposed] = found->second;
    return graph.load(table, is_transposed ? Index{part.dims()[1], part.dims()[0]}
                                           : unflatten(graph.offset_of(part), graph.tensors[table].shape));
  });
  for (Node& node : graph.nodes) node.rewrite(redirect);
}

}  // namespace pumice::passes
