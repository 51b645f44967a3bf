#include "kernels/gemm/shared_memory/shared_memory_gemm.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ir/strides.h"
#include "kernels/gemm/grid.h"
#include "kernels/gemm/groups.h"
#include "kernels/gemm/own_vectors.h"

namespace pumice::kernels::gemm {

using namespace ir;

namespace {

// A thread with no more vectors of sums than this finishes them in one pass.
constexpr int kVectorsInOnePass = 8;
// One with no more sums than this has the registers to hold the epilogue's loads throughout the main loop.
constexpr int kSumsWithLoadsFirst = 16;

// A chunk of padding puts the lines that lanes read together in different banks. Those of a matrix unit read
// neighbouring lines. Without one, each thread reads the same line of another fragment.
int lines_per_pad(const Strategy::Traits& traits) { return traits.subtile_threads == 1 ? traits.fragment.m : 1; }

// One K tile of an operand in shared memory: lines of chunks, which run the way that they were fetched.
struct Lines {
  Lines(int across, int k, bool along_k, const Strategy::Traits& traits)
      : count(along_k ? across : k),
        width((along_k ? k : across) / traits.chunk_elements),
        chunks(count * width + count / lines_per_pad(traits)) {}

  int count;
  int width;
  int chunks;
};

bool lies_along_k(const Graph& graph, const Expr& operand, const Dim& across, const Dim& k) {
  for (const Expr& load : loads_in({operand})) {
    if (!load.depends_on(across) || !load.depends_on(k)) continue;
    const Dim offset = graph.offset_of(load);
    return typical_stride(offset, k) <= typical_stride(offset, across);
  }
  return operand.depends_on(k);
}

// The epilogue, written out for each of the vectors that a thread has in one of its `passes`.
Holes write_own_vectors(ShaderWriter& shader, const Axes& axes, int components, int passes, int threads,
                        int max_early_loads) {
  const Node& node = shader.node();
  const Expr sum = node.as<Contract>()->result();
  const int pass_rows = axes.m.block / passes;
  const int row_vectors = axes.n.block / components;
  CodeWriter code(shader, components);
  const Dim batch = axes.batch.block_start(code);
  const Dim first_row =
      code.argument("tile_m", axes.m.blocks()) * axes.m.block + code.argument("pass", passes) * pass_rows;
  const Dim first_column = code.argument("tile_n", axes.n.blocks()) * axes.n.block + code.component();
  const Dim thread = code.argument("thread", threads);

  OwnVectors own(code, node);
  for (int i = 0; i * threads < pass_rows * row_vectors; ++i) {
    const Dim vector = thread + i * threads;
    const Expr own_sum = Expr::result(i, sum.type());
    code.assume(own_sum, fmt::format("own[{}]", i), components);
    own.add(Point(code, axes.of_result(),
                  {batch, first_row + floor_div(vector, row_vectors),
                   first_column + mod(vector, row_vectors) * components}),
            replace(node.value, sum, own_sum), below(vector, pass_rows * row_vectors));
  }
  Holes holes{{"early_loads", own.write_loads(max_early_loads)}};
  holes["finish"] = own.write_stores();
  return holes;
}

}  // namespace

// In chunks. During the main loop, shared memory holds a K tile of lhs and then one of rhs. Afterwards the sums leave
// through it, one band of rows at a time, with a layer for each slice of sliced-K.
struct SharedMemoryGemm::SharedLayout {
  SharedLayout(const Strategy& strategy, const GemmTile& tile, AlongK along_k)
      : size(strategy.elements(tile)),
        lhs(size.m, size.k, along_k.lhs, strategy.traits()),
        rhs(size.n, size.k, along_k.rhs, strategy.traits()),
        band_rows(tile.subtiles.m * strategy.traits().fragment.m),
        band_pitch(size.n / 4 + 1),
        chunks(std::max(lhs.chunks + rhs.chunks, tile.subtiles.k * band_rows * band_pitch)) {}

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
  const std::string_view skeleton = prepare(shader, variant.tile);

  const AlongK along_k = orientation({lies_along_k(target.graph, contract.lhs, axes.m.variable, axes.k.variable),
                                      lies_along_k(target.graph, contract.rhs, axes.n.variable, axes.k.variable)});
  const SharedLayout layout(*this, variant.tile, along_k);
  // Shorter vectors are better than idle threads.
  const int own_sums = layout.size.m * layout.size.n / threads(variant.tile);
  const int widest = vector_width(target.graph.tensors[target.node.output]);
  const int output_components = own_sums >= widest && layout.size.n % widest == 0 ? widest : 4;
  const int passes = own_sums <= kVectorsInOnePass * output_components ? 1 : variant.tile.fragments.m;
  shader.define({{"FRAGMENT_M", own.fragment.m},
                 {"FRAGMENT_N", own.fragment.n},
                 {"FRAGMENT_K", own.fragment.k},
                 {"CHUNK", own.chunk_elements},
                 {"LHS_ALONG_K", along_k.lhs},
                 {"RHS_ALONG_K", along_k.rhs},
                 {"OUTPUT_COMPONENTS", output_components},
                 {"PASSES", passes},
                 {"LOADS_FIRST", own_sums <= kSumsWithLoadsFirst},
                 {"LINES_PER_PAD", lines_per_pad(own)},
                 {"LHS_LINES", layout.lhs.count},
                 {"LHS_WIDTH", layout.lhs.width},
                 {"RHS_LINES", layout.rhs.count},
                 {"RHS_WIDTH", layout.rhs.width},
                 {"RHS_START", layout.lhs.chunks},
                 {"BAND_ROWS", layout.band_rows},
                 {"BAND_PITCH", layout.band_pitch},
                 {"SHARED_CHUNKS", layout.chunks}});

  const auto fetch = [&](const Expr& operand, Axis lines, bool is_along_k, bool is_padded) {
    Axis along = axes.k;
    if (!is_along_k) std::swap(lines, along);
    if (is_padded) along.readable_to = own.chunk_elements;
    return write_fetch(shader, operand, own.chunk_elements, threads(variant.tile), axes.batch, lines, along);
  };
  Holes holes = write_own_vectors(shader, axes, output_components, passes, threads(variant.tile),
                                  table_of(variant, target.profile).max_early_loads);
  holes["fetch_lhs"] = fetch(contract.lhs, axes.m, along_k.lhs, false);
  holes["fetch_rhs"] = fetch(contract.rhs, axes.n, along_k.rhs, contract.packed_rhs);
  holes.merge(write_groups(shader));
  return shader.finish(skeleton, holes);
}

}  // namespace pumice::kernels::gemm
