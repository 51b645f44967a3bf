#include "kernels/contract_tile.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/numbers.h"

namespace pumice::kernels {
namespace {

struct Shape {
  MatrixShape fragments;
  MatrixShape workers;
  bool for_free_sizes = false;
};

// Each shape is {rows, columns, depth}.
constexpr Shape kMatrixShapes[] = {
    {.fragments = {4, 4, 2}, .workers = {2, 2, 1}, .for_free_sizes = true},
    {.fragments = {4, 4, 4}, .workers = {2, 2, 1}},
    {.fragments = {4, 4, 2}, .workers = {2, 4, 1}},
    {.fragments = {4, 4, 2}, .workers = {4, 1, 1}},
    {.fragments = {8, 2, 4}, .workers = {1, 4, 1}},
    {.fragments = {4, 2, 4}, .workers = {2, 4, 1}},
    {.fragments = {4, 2, 4}, .workers = {2, 2, 1}},
    {.fragments = {4, 2, 4}, .workers = {1, 4, 1}},
    {.fragments = {2, 2, 4}, .workers = {2, 2, 1}},
    {.fragments = {2, 2, 4}, .workers = {2, 2, 2}, .for_free_sizes = true},
    {.fragments = {4, 1, 4}, .workers = {1, 4, 2}},
    {.fragments = {4, 2, 2}, .workers = {1, 1, 8}},
    {.fragments = {2, 2, 2}, .workers = {1, 2, 4}},
    {.fragments = {2, 2, 2}, .workers = {1, 1, 8}, .for_free_sizes = true},
    {.fragments = {2, 2, 1}, .workers = {1, 1, 4}},
    {.fragments = {2, 1, 2}, .workers = {1, 1, 8}},
    {.fragments = {1, 1, 2}, .workers = {1, 1, 8}},
    {.fragments = {2, 2, 2}, .workers = {4, 1, 1}},
    {.fragments = {2, 1, 2}, .workers = {4, 1, 1}},
    {.fragments = {1, 1, 2}, .workers = {2, 1, 1}},
};

constexpr Shape kPlainShapes[] = {
    {.fragments = {2, 2, 4}, .workers = {16, 16, 1}, .for_free_sizes = true},
    {.fragments = {2, 2, 4}, .workers = {16, 8, 1}},
    {.fragments = {2, 2, 2}, .workers = {8, 8, 4}},
    {.fragments = {2, 1, 4}, .workers = {8, 16, 1}, .for_free_sizes = true},
    {.fragments = {2, 1, 2}, .workers = {4, 8, 8}},
    {.fragments = {1, 1, 4}, .workers = {8, 8, 4}},
    {.fragments = {1, 1, 4}, .workers = {8, 8, 2}, .for_free_sizes = true},
    {.fragments = {1, 1, 4}, .workers = {32, 4, 1}},
    {.fragments = {1, 1, 1}, .workers = {1, 8, 16}},
};

// In clock cycles of one compute unit.
double estimate_cost(const DeviceProfile& profile, const Core& core, const Problem& problem, const Tile& tile) {
  const MatrixShape size = tile.elements(core);
  const auto groups = static_cast<double>(tile.tiles(core, problem) * tile.splits);
  const auto slabs = static_cast<double>(ceil_div(ceil_div(problem.depth, size.depth), tile.splits));
  const double rounds = std::ceil(groups / profile.compute_units);
  const double multiply = 1.0 * size.rows * size.columns * size.depth / (core.matrix_units ? 1024 : 100);
  const double fetch = 16.0 * (size.rows + size.columns) * size.depth / core.chunk_elements / 40;
  const double resident = std::min(rounds, 2.0);
  const double slab = std::max((multiply + fetch) * rounds, 900 * rounds / resident);
  const double finish = size.rows * size.columns * (tile.workers.depth + 2.0 * (tile.splits - 1)) / 16 * rounds;
  return slabs * slab + finish + (tile.splits > 1 ? 3000 : 0);
}

}  // namespace

Core::Core(const DeviceProfile& profile, bool half_operands)
    : matrix_units(half_operands && profile.matrix),
      fragment(matrix_units ? *profile.matrix : MatrixShape{4, 4, 4}),
      worker_threads(matrix_units ? profile.subgroup_size : 1),
      chunk_elements(matrix_units ? 8 : 4) {}

MatrixShape Tile::elements(const Core& core) const {
  return {fragments.rows * workers.rows * core.fragment.rows,
          fragments.columns * workers.columns * core.fragment.columns,
          fragments.depth * workers.depth * core.fragment.depth};
}

int Tile::threads(const Core& core) const {
  return workers.rows * workers.columns * workers.depth * core.worker_threads;
}

// As glsl/contract.glsl lays it out, whichever way the operands lie.
int Tile::shared_bytes(const Core& core) const {
  const MatrixShape size = elements(core);
  const auto slab = [&](int lines) { return lines * size.depth / core.chunk_elements + std::max(lines, size.depth); };
  const int operands = slab(size.rows) + (direct_rhs ? 0 : slab(size.columns));
  const int sums = workers.depth * workers.rows * core.fragment.rows * (size.columns / 4 + 1);
  return 16 * (std::max(operands, sums) + 1);
}

int64_t Tile::tiles(const Core& core, const Problem& problem) const {
  const MatrixShape size = elements(core);
  return problem.batch * ceil_div(problem.rows, size.rows) * ceil_div(problem.columns, size.columns);
}

std::string Tile::name() const {
  return fmt::format("fragments={}x{}x{} workers={}x{}x{} splits={}{}", fragments.rows, fragments.columns,
                     fragments.depth, workers.rows, workers.columns, workers.depth, splits,
                     direct_rhs ? " direct" : "");
}

std::vector<Tile> candidate_tiles(const DeviceProfile& profile, const Core& core, const Problem& problem, Sizes sizes) {
  std::vector<Tile> tiles;
  for (const Shape& shape : core.matrix_units ? std::span<const Shape>(kMatrixShapes) : kPlainShapes) {
    if (sizes == Sizes::kFree && !shape.for_free_sizes) continue;
    for (const bool direct : {false, true}) {
      Tile tile{.fragments = shape.fragments, .workers = shape.workers, .direct_rhs = direct};
      if (direct && (!core.matrix_units || !problem.packed_rhs || sizes == Sizes::kFree)) continue;
      if (tile.threads(core) > profile.max_threads || tile.shared_bytes(core) > profile.shared_bytes) continue;
      tiles.push_back(tile);
      const int64_t slabs = ceil_div(problem.depth, tile.elements(core).depth);
      for (const int splits : {2, 4, 8}) {
        tile.splits = splits;
        const bool has_idle_units = tile.tiles(core, problem) * splits <= 2 * profile.compute_units;
        if (sizes == Sizes::kFixed && has_idle_units && splits <= slabs && problem.depth >= 512) tiles.push_back(tile);
      }
    }
  }
  if (tiles.empty()) return candidate_tiles(profile, core, problem, Sizes::kFixed);
  return tiles;
}

Tile choose_tile(const DeviceProfile& profile, const Core& core, const Problem& problem, Sizes sizes) {
  return std::ranges::min(candidate_tiles(profile, core, problem, sizes), {},
                          [&](const Tile& tile) { return estimate_cost(profile, core, problem, tile); });
}

}  // namespace pumice::kernels
