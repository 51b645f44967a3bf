#include "kernels/contract_tile.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/numbers.h"
#include "kernels/contract_cost.h"

namespace pumice::kernels {
namespace {

struct Shape {
  Tile tile;
  bool for_free_sizes = false;
};

// Each shape is {rows, columns, depth}.
constexpr Shape kQuadShapes[] = {
    {{.fragments = {6, 1, 2}, .workers = {1, 4, 1}, .shares_lhs = true}, true},
    {{.fragments = {3, 2, 2}, .workers = {1, 4, 1}, .shares_lhs = true}},
    {{.fragments = {5, 1, 2}, .workers = {1, 4, 1}, .shares_lhs = true}},
    {{.fragments = {4, 1, 2}, .workers = {1, 4, 1}, .shares_lhs = true}},
    {{.fragments = {3, 1, 2}, .workers = {1, 4, 1}, .shares_lhs = true}},
    {{.fragments = {2, 1, 2}, .workers = {1, 4, 1}, .shares_lhs = true}, true},
    {{.fragments = {4, 1, 2}, .workers = {1, 4, 2}, .shares_lhs = true}},
    {{.fragments = {3, 1, 2}, .workers = {1, 4, 2}, .shares_lhs = true}},
    {{.fragments = {2, 1, 4}, .workers = {1, 4, 2}, .shares_lhs = true}},
    {{.fragments = {3, 2, 1}, .workers = {4, 1, 1}}},
    {{.fragments = {2, 2, 2}, .workers = {4, 1, 1}}},
    {{.fragments = {2, 2, 1}, .workers = {4, 1, 1}}, true},
    {{.fragments = {2, 1, 2}, .workers = {4, 1, 1}}},
    {{.fragments = {1, 1, 2}, .workers = {4, 1, 1}}},
    {{.fragments = {2, 1, 3}, .workers = {1, 1, 8}}},
    {{.fragments = {2, 1, 3}, .workers = {1, 1, 4}}, true},
    {{.fragments = {1, 1, 4}, .workers = {1, 1, 16}}},
    {{.fragments = {1, 1, 4}, .workers = {1, 1, 8}}},
    {{.fragments = {1, 1, 3}, .workers = {1, 1, 16}}},
    {{.fragments = {1, 1, 3}, .workers = {1, 1, 8}}, true},
    {{.fragments = {1, 1, 3}, .workers = {1, 1, 4}}},
};

constexpr Shape kThirdShapes[] = {
    {{.fragments = {4, 1, 1}, .workers = {1, 4, 1}, .shares_lhs = true}, true},
    {{.fragments = {3, 1, 2}, .workers = {1, 4, 1}, .shares_lhs = true}},
    {{.fragments = {2, 1, 2}, .workers = {1, 4, 1}, .shares_lhs = true}, true},
    {{.fragments = {2, 1, 2}, .workers = {1, 4, 2}, .shares_lhs = true}},
    {{.fragments = {4, 1, 1}, .workers = {2, 2, 1}, .shares_lhs = true}, true},
    {{.fragments = {2, 2, 1}, .workers = {4, 1, 1}}},
    {{.fragments = {2, 1, 1}, .workers = {4, 1, 1}}},
    {{.fragments = {2, 1, 1}, .workers = {1, 1, 8}}},
    {{.fragments = {2, 1, 1}, .workers = {1, 1, 4}}, true},
    {{.fragments = {1, 1, 2}, .workers = {1, 1, 16}}},
    {{.fragments = {1, 1, 2}, .workers = {1, 1, 8}}, true},
    {{.fragments = {1, 1, 2}, .workers = {1, 1, 4}}},
};

constexpr Shape kMatrixShapes[] = {
    {{.fragments = {4, 4, 2}, .workers = {2, 2, 1}}, true}, {{.fragments = {4, 4, 2}, .workers = {2, 4, 1}}},
    {{.fragments = {4, 2, 4}, .workers = {2, 2, 1}}},       {{.fragments = {2, 2, 4}, .workers = {2, 2, 1}}, true},
    {{.fragments = {2, 2, 4}, .workers = {2, 2, 2}}},       {{.fragments = {2, 2, 2}, .workers = {1, 2, 4}}},
    {{.fragments = {2, 2, 1}, .workers = {1, 1, 4}}, true}, {{.fragments = {2, 1, 2}, .workers = {1, 1, 8}}},
    {{.fragments = {1, 1, 2}, .workers = {1, 1, 8}}},       {{.fragments = {2, 2, 2}, .workers = {4, 1, 1}}},
    {{.fragments = {1, 1, 2}, .workers = {2, 1, 1}}},
};

constexpr Shape kPlainShapes[] = {
    {{.fragments = {2, 2, 4}, .workers = {16, 16, 1}}, true}, {{.fragments = {2, 2, 4}, .workers = {16, 8, 1}}},
    {{.fragments = {2, 2, 2}, .workers = {8, 8, 4}}},         {{.fragments = {2, 1, 4}, .workers = {8, 16, 1}}, true},
    {{.fragments = {2, 1, 2}, .workers = {4, 8, 8}}},         {{.fragments = {1, 1, 4}, .workers = {8, 8, 4}}},
    {{.fragments = {1, 1, 4}, .workers = {8, 8, 2}}, true},   {{.fragments = {1, 1, 4}, .workers = {32, 4, 1}}},
    {{.fragments = {1, 1, 1}, .workers = {1, 8, 16}}, true},
};

std::span<const Shape> shapes_for(const Core& core) {
  if (core.in_thirds) return kThirdShapes;
  if (core.kind == Core::Kind::kQuads) return kQuadShapes;
  return core.kind == Core::Kind::kMatrix ? std::span<const Shape>(kMatrixShapes) : kPlainShapes;
}

}  // namespace

Core::Core(const DeviceProfile& profile, const ir::Contract& contract) {
  const auto matrix = contract.matrix_shape(profile);
  if (!matrix) return;
  const bool quads = contract.uses_quads(profile);
  kind = quads ? Kind::kQuads : Kind::kMatrix;
  chunk_elements = contract.half_operands ? 8 : 4;
  fragment = quads ? MatrixShape{16, 32, 4 * chunk_elements} : *matrix;
  worker_threads = quads ? 32 : profile.subgroup_size;
  if (contract.packed_codes) weight_bits = contract.packed_codes->bits;
  sums_rows = contract.sums_rows;
  in_thirds = contract.in_thirds;
}

MatrixShape Tile::elements(const Core& core) const {
  return {fragments.rows * workers.rows * core.fragment.rows,
          fragments.columns * workers.columns * core.fragment.columns,
          fragments.depth * workers.depth * core.fragment.depth};
}

int Tile::threads(const Core& core) const {
  return workers.rows * workers.columns * workers.depth * core.worker_threads;
}

int Tile::sum_pass_vectors(const Core& core) const {
  return std::min(4 * fragments.rows * fragments.columns, std::max(2048 / threads(core), workers.depth));
}

// As the skeletons lay it out, whichever way the operands lie.
int Tile::shared_bytes(const Core& core) const {
  const MatrixShape size = elements(core);
  const auto chunks = [&](int lines) { return lines * size.depth / core.chunk_elements; };
  int operands =
      chunks(size.rows + size.columns) + std::max(size.rows, size.depth) + std::max(size.columns, size.depth);
  int sums = workers.depth * workers.rows * core.fragment.rows * (size.columns / 4 + 1);
  if (core.kind == Core::Kind::kQuads) {
    operands = shares_lhs ? 2 * chunks(size.rows) : 0;
    sums = workers.depth > 1 ? sum_pass_vectors(core) * threads(core) : 0;
  }
  const int row_parts = core.sums_rows ? workers.depth * (shares_lhs ? fragments.depth : 1) * size.rows : 0;
  const int least_thirds = core.in_thirds ? 8 * std::max(operands, 1) : 0;
  const int arrival = splits > 1 ? 16 : 0;
  return 16 * std::max({operands, sums, 1}) + least_thirds + arrival + 8 * row_parts;
}

int Tile::scratch_bytes(const Core& core) const {
  if (core.kind == Core::Kind::kQuads) {
    // The workers along the depth deal out a thread's vectors. Each stores as many as the one that gets the most.
    const int64_t own_vectors = ceil_div(int64_t{4} * fragments.rows * fragments.columns, workers.depth);
    return static_cast<int>(16 * own_vectors * threads(core));
  }
  const MatrixShape size = elements(core);
  return 4 * size.rows * size.columns;
}

int64_t Tile::tiles(const Core& core, const Problem& problem) const {
  const MatrixShape size = elements(core);
  return problem.batch * ceil_div(problem.rows, size.rows) * ceil_div(problem.columns, size.columns);
}

std::string Tile::name(const Core& core) const {
  static constexpr const char* kKinds[] = {"plain", "matrix", "quads"};
  return fmt::format("{} fragments={}x{}x{} workers={}x{}x{} splits={}{}",
                     core.in_thirds ? "thirds" : kKinds[static_cast<int>(core.kind)], fragments.rows, fragments.columns,
                     fragments.depth, workers.rows, workers.columns, workers.depth, splits,
                     shares_lhs ? " shared" : "");
}

std::vector<Tile> candidate_tiles(const DeviceProfile& profile, const Core& core, const Problem& problem, Sizes sizes) {
  const auto fits = [&](const Tile& tile) {
    return tile.threads(core) <= profile.max_threads && tile.shared_bytes(core) <= profile.shared_bytes;
  };
  std::vector<Tile> tiles;
  for (auto [tile, for_free_sizes] : shapes_for(core)) {
    if (sizes == Sizes::kFree && !for_free_sizes) continue;
    if (!fits(tile)) continue;
    // A slab is no deeper than it need be.
    while (sizes == Sizes::kFixed && core.kind == Core::Kind::kQuads && tile.fragments.depth > 1 &&
           (tile.fragments.depth - 1) * tile.workers.depth * core.fragment.depth >= problem.depth) {
      --tile.fragments.depth;
    }
    tiles.push_back(tile);
    const int64_t slabs = ceil_div(problem.depth, tile.elements(core).depth);
    if (sizes == Sizes::kFree || core.sums_rows || problem.depth < (core.in_thirds ? 512 : 1024)) continue;
    for (const int splits : {2, 3, 4, 6}) {
      tile.splits = splits;
      const bool has_idle_units = tile.tiles(core, problem) * splits <= 2 * int64_t{profile.compute_units};
      if (has_idle_units && splits <= slabs && fits(tile)) tiles.push_back(tile);
    }
  }
  if (tiles.empty() && sizes == Sizes::kFree) return candidate_tiles(profile, core, problem, Sizes::kFixed);
  return tiles;
}

Tile choose_tile(const DeviceProfile& profile, const Core& core, const Problem& problem, Sizes sizes) {
  return std::ranges::min(candidate_tiles(profile, core, problem, sizes), {},
                          [&](const Tile& tile) { return estimate_time(profile, core, problem, tile); });
}

std::vector<Tile> promising_tiles(const DeviceProfile& profile, const Core& core, const Problem& problem) {
  constexpr size_t kMost = 14;
  std::vector<Tile> tiles = candidate_tiles(profile, core, problem, Sizes::kFixed);
  std::ranges::stable_sort(tiles, {}, [&](const Tile& tile) { return estimate_time(profile, core, problem, tile); });
  tiles.resize(std::min(tiles.size(), kMost));
  return tiles;
}

}  // namespace pumice::kernels
