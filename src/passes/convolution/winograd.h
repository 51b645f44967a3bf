// Winograd's convolution F(m x m, 3 x 3), after Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"
// (2016). The output is cut into tiles of m x m pixels. The weights and each tile's input are transformed into
// (m + 2)^2 points, a GEMM for each point sums over the channels, and a last transform gives the tile's outputs.
//
// All of it is in fp32, also where the convolution's operands may be halves.
#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "passes/convolution/convolution.h"

namespace pumice::passes {

// How one convolution is computed.
struct Winograd {
  Convolution loops;
  int tile = 0;                // m.
  bool folds_weights = false;  // They are transformed once and kept. Otherwise each run transforms them.
  // The transformed inputs and the GEMM's results are several times as large as the images. So the tiles are taken in
  // bands, one after another, that need no more memory than this.
  int64_t max_band_bytes = 0;

  int points() const { return (tile + kTaps - 1) * (tile + kTaps - 1); }
  int64_t groups() const { return count_of(loops.groups).offset(); }
  int64_t filters() const { return count_of(loops.filters).offset(); }
  int64_t channels() const { return count_of(loops.channels).offset(); }
  int64_t weight_bytes() const;
  int64_t tile_bytes() const;

  ir::Shape tile_grid() const;  // The images, and the rows and columns of tiles in each.
  ir::Dim tiles() const { return ir::element_count(tile_grid()); }
  // For so many tiles.
  ir::Dim bands(const ir::Dim& count) const;
  ir::Dim band_length(const ir::Dim& count) const;
};

// Adds the nodes that compute the convolution `node` that way.
void add_winograd(ir::Graph& graph, const ir::Node& node, const Winograd& plan);

}  // namespace pumice::passes
