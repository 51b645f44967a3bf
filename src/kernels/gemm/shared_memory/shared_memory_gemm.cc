#include "kernels/gemm/shared_memory/shared_memory_gemm.h"

#include <algorithm>
#include <utility>

#include "ir/strides.h"
#include "kernels/gemm/grid.h"

namespace pumice::kernels::gemm {

using namespace ir;

namespace {

// One K tile of an operand in shared memory: lines of chunks, which run the way that they were fetched.
struct Lines {
  Lines(int across, int k, bool along_k, int chunk_elements)
      : count(along_k ? across : k), width((along_k ? k : across) / chunk_elements), pitch(width + 1) {}

  int chunks() const { return count * pitch; }

  int count;
  int width;
  int pitch;  // A chunk of padding puts neighbouring lines in different banks.
};

bool lies_along_k(const Graph& graph, const Expr& operand, const Dim& across, const Dim& k) {
  for (const Expr& load : loads_in({operand})) {
    if (!load.depends_on(across) || !load.depends_on(k)) continue;
    const Dim offset = graph.offset_of(load);
    return typical_stride(offset, k) <= typical_stride(offset, across);
  }
  return operand.depends_on(k);
}

}  // namespace

// In chunks. During the main loop, shared memory holds a K tile of lhs and then one of rhs. Afterwards the sums leave
// through it, one band of rows at a time, with a layer for each slice of sliced-K.
struct SharedMemoryGemm::SharedLayout {
  SharedLayout(const Strategy& strategy, const GemmTile& tile, AlongK along_k)
      : size(strategy.elements(tile)),
        lhs(size.m, size.k, along_k.lhs, strategy.traits().chunk_elements),
        rhs(size.n, size.k, along_k.rhs, strategy.traits().chunk_elements),
        band_rows(tile.subtiles.m * strategy.traits().fragment.m),
        band_pitch(size.n / 4 + 1),
        chunks(std::max(lhs.chunks() + rhs.chunks(), tile.subtiles.k * band_rows * band_pitch)) {}

  MatrixShape size;
  Lines lhs;
  Lines rhs;
  int band_rows;
  int band_pitch;
  int chunks;
};

// A tile is chosen without a look at how its operands lie, so this takes the way with the most padding.
int SharedMemoryGemm::shared_bytes(const GemmVariant& variant) const {
  const MatrixShape size = elements(variant.tile);
  const SharedLayout largest(*this, variant.tile, {.lhs = size.m > size.k, .rhs = size.n > size.k});
  return kChunkBytes * largest.chunks + grid_shared_bytes(variant);
}

int SharedMemoryGemm::scratch_bytes(const GemmTile& tile) const {
  const MatrixShape size = elements(tile);
  return size.m * size.n * byte_size(DataType::kFloat32);
}

TileWork SharedMemoryGemm::work(const GemmTile& tile, double k) const {
  const Traits& own = traits();
  const MatrixShape size = elements(tile);
  const double prefetched = 1.0 * (size.m + size.n) * size.k / threads(tile);
  const double in_fragments = 1.0 * (tile.fragments.m * own.fragment.m + tile.fragments.n * own.fragment.n) *
                              own.fragment.k / own.subtile_threads;
  const double in_flight = (prefetched + in_fragments) * kChunkRegisters / own.chunk_elements;
  return {.multiply_adds = k * size.m * size.n,
          .fetched_bytes = (size.m + size.n) * k * kChunkBytes / own.chunk_elements,
          .operand_registers = 1.5 * in_flight};  // Compilers keep about half as much again in use.
}

Shader SharedMemoryGemm::write(const Target& target, const GemmVariant& variant, IndexWidth width) const {
  const Contract& contract = *target.node.as<Contract>();
  const Traits& own = traits();
  ShaderWriter shader(target, width);
  const Axes axes = define_grid(shader, *this, variant);
  const std::string_view skeleton = prepare(shader);

  const AlongK along_k = orientation({lies_along_k(target.graph, contract.lhs, axes.m.variable, axes.k.variable),
                                      lies_along_k(target.graph, contract.rhs, axes.n.variable, axes.k.variable)});
  const SharedLayout layout(*this, variant.tile, along_k);
  const int output_components = vector_width(target.graph.tensors[target.node.output]);
  shader.define({{"FRAGMENT_M", own.fragment.m},
                 {"FRAGMENT_N", own.fragment.n},
                 {"FRAGMENT_K", own.fragment.k},
                 {"CHUNK", own.chunk_elements},
                 {"LHS_ALONG_K", along_k.lhs},
                 {"RHS_ALONG_K", along_k.rhs},
                 {"OUTPUT_COMPONENTS", output_components},
                 {"LHS_LINES", layout.lhs.count},
                 {"LHS_WIDTH", layout.lhs.width},
                 {"LHS_PITCH", layout.lhs.pitch},
                 {"RHS_LINES", layout.rhs.count},
                 {"RHS_WIDTH", layout.rhs.width},
                 {"RHS_PITCH", layout.rhs.pitch},
                 {"RHS_START", layout.lhs.chunks()},
                 {"BAND_ROWS", layout.band_rows},
                 {"BAND_PITCH", layout.band_pitch},
                 {"SHARED_CHUNKS", layout.chunks}});

  const auto fetch = [&](const Expr& operand, Axis lines, bool is_along_k, bool is_padded) {
    Axis along = axes.k;
    if (!is_along_k) std::swap(lines, along);
    if (is_padded) along.readable_to = own.chunk_elements;
    return write_fetch(shader, operand, own.chunk_elements, threads(variant.tile), axes.batch, lines, along);
  };
  return shader.finish(skeleton,
                       {{"fetch_lhs", fetch(contract.lhs, axes.m, along_k.lhs, false)},
                        {"fetch_rhs", fetch(contract.rhs, axes.n, along_k.rhs, contract.packed_rhs)},
                        {"finish", write_epilogue(shader, contract.result(), output_components, axes.of_result())}});
}

}  // namespace pumice::kernels::gemm
