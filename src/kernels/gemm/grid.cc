#include "kernels/gemm/grid.h"

#include "ir/loops.h"

namespace pumice::kernels::gemm {

Axes define_grid(ShaderWriter& shader, const Strategy& strategy, const GemmVariant& variant) {
  const GemmTile& tile = variant.tile;
  const ir::GemmLoops loops = ir::GemmLoops::of(shader.node());
  const MatrixShape size = strategy.elements(tile);
  Axes axes{.batch = {"batch", loops.batch},
            .m = {"row", loops.m, size.m},
            .n = {"column", loops.n, size.n},
            .k = {.name = "k", .variable = loops.k, .block = size.k, .is_summed = true}};
  shader.define({{"THREADS", strategy.threads(tile)},
                 {"FRAGMENTS_M", tile.fragments.m},
                 {"FRAGMENTS_N", tile.fragments.n},
                 {"FRAGMENTS_K", tile.fragments.k},
                 {"SUBTILES_M", tile.subtiles.m},
                 {"SUBTILES_N", tile.subtiles.n},
                 {"SUBTILES_K", tile.subtiles.k},
                 {"SPLIT_K", variant.split_k},
                 {"INTEGER_SUMS", is_integer(shader.node().as<ir::Contract>()->sum_type())},
                 {"TILE_ROWS", size.m},
                 {"TILES_M", axes.m.blocks()},
                 {"TILES_N", axes.n.blocks()},
                 {"TILES_K", axes.k.blocks()}});
  shader.use_subgroups(variant.subgroup_size);
  if (variant.split_k > 1) shader.use_scratch();
  return axes;
}

int grid_shared_bytes(const GemmVariant& variant) { return variant.split_k > 1 ? kScratchSharedBytes : 0; }

}  // namespace pumice::kernels::gemm
