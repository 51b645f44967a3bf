#include "kernels/gemm/registers/register_gemm.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.h"
#include "kernels/gemm/groups.h"
#include "kernels/gemm/own_vectors.h"

namespace pumice::kernels::gemm {

using namespace ir;

namespace {

constexpr int kVectorColumns = Partition::kVectorColumns;

Strategy::Traits completed(Strategy::Traits traits, const Partition& partition) {
  traits.fragment = partition.fragment;
  traits.subtile_threads = partition.lanes;
  traits.skips_padding = true;
  return traits;
}

}  // namespace

RegisterGemm::RegisterGemm(Traits traits, const Partition& partition, const DeviceProfile& profile,
                           const Operands& operands)
    : Strategy(completed(traits, partition)),
      partition_(partition),
      profile_(profile),
      limits_(profile.architecture->gemm),
      operands_(operands) {}

// A thread's vectors of sums, by group of rows, row of its run, fragment along N, and place in that.
std::array<int, 4> RegisterGemm::vector_grid(const GemmTile& tile) const {
  return {tile.fragments.m * traits().fragment.m / (partition_.row_lanes * partition_.row_run), partition_.row_run,
          tile.fragments.n, partition_.lane_columns / kVectorColumns};
}

int RegisterGemm::vectors(const GemmTile& tile) const {
  const MatrixShape fragment = traits().fragment;
  return tile.fragments.m * fragment.m * tile.fragments.n * fragment.n / (traits().subtile_threads * kVectorColumns);
}

// The slices of sliced-K deal out those vectors. Each has room for as many as the one that gets the most.
int RegisterGemm::own_vectors(const GemmTile& tile) const {
  return static_cast<int>(pumice::ceil_div(vectors(tile), tile.subtiles.k));
}

// Those that each thread hands to the other slices at a time. In each pass every slice adds up the same number.
int RegisterGemm::exchanged_vectors(const GemmTile& tile) const {
  const int fitting = limits_.sliced_k_bytes / kChunkBytes / threads(tile);
  const auto least = static_cast<int>(pumice::ceil_div(own_vectors(tile), kMostRepeats));
  return std::min(vectors(tile), std::max(fitting / tile.subtiles.k, least) * tile.subtiles.k);
}

int RegisterGemm::lhs_pitch(const GemmTile& tile) const {
  return elements(tile).k / traits().chunk_elements + partition_.lhs_padding;
}

int RegisterGemm::buffer_chunks(const GemmTile& tile) const {
  return tile.shares_lhs ? elements(tile).m * lhs_pitch(tile) : 0;
}

int RegisterGemm::shared_chunks(const GemmTile& tile) const {
  return std::max({least_shared_chunks(tile), tile.subtiles.k > 1 ? exchanged_vectors(tile) * threads(tile) : 0, 1});
}

// The partial sums of each row of lhs, if the GEMM sums its rows.
int RegisterGemm::row_parts(const GemmTile& tile) const {
  return operands_.sums_rows ? tile.subtiles.k * (tile.shares_lhs ? tile.fragments.k : 1) : 0;
}

int RegisterGemm::shared_bytes(const GemmVariant& variant) const {
  const int row_sums = 2 * row_parts(variant.tile) * elements(variant.tile).m;
  return kChunkBytes * shared_chunks(variant.tile) + row_sums * byte_size(DataType::kFloat32) +
         grid_shared_bytes(variant) + threads(variant.tile) / partition_.lanes * partition_.emulation_bytes;
}

int RegisterGemm::scratch_bytes(const GemmTile& tile) const { return kChunkBytes * own_vectors(tile) * threads(tile); }

// A loop that is not peeled fetches the last K tile twice, which would count it twice in the sums of the rows.
int RegisterGemm::unroll_factor(const GemmTile& tile) const {
  if (!tile.shares_lhs || operands_.sums_rows) return 0;
  return limits_.prefetches_weights ? 2 : 1;
}

TileWork RegisterGemm::work(const GemmTile& tile, double k) const {
  const Traits& own = traits();
  const MatrixShape size = elements(tile);
  // In elements that one thread holds of a K step.
  const double rows = 1.0 * tile.fragments.m * own.fragment.m * own.fragment.k / partition_.lhs_lanes;
  const double weights = 1.0 * tile.fragments.n * own.fragment.k;
  // Scales and zero points add about two bits to each code.
  const double weight_share = operands_.code_bits == 0 ? 1 : (operands_.code_bits + 2) / 16.0;
  const double direct = (weights * weight_share + (tile.shares_lhs ? 0 : rows)) * tile.fragments.k;
  const double in_instruction = rows * partition_.instruction_k / own.fragment.k;
  const double shared = tile.shares_lhs ? 1.0 * size.m * size.k / threads(tile) + in_instruction : 0;
  const double in_flight = (direct + shared) * kChunkRegisters / own.chunk_elements;
  // Compilers keep about half as much again in use. Of codes, they keep one K step decoded.
  const double in_use = operands_.code_bits == 0 ? in_flight / 2 : weights / 2;

  const double line_bytes = k * kChunkBytes / own.chunk_elements;
  const double fetched_rows = size.m * (tile.shares_lhs ? 1 : tile.subtiles.n);
  return {.multiply_adds = k * size.m * size.n,
          .fetched_bytes = (size.m + size.n) * line_bytes,
          .private_bytes = tile.shares_lhs ? 0 : fetched_rows * line_bytes,
          .converted_elements =
              operands_.type == Operands::Type::kFloat32 ? (fetched_rows + size.n * tile.subtiles.m) * k : 0,
          .summed_elements = operands_.sums_rows ? fetched_rows * k : 0,
          .operand_registers = in_flight + in_use};
}

Shader RegisterGemm::write(const Target& target, const GemmVariant& variant, IndexWidth width) const {
  const GemmTile& tile = variant.tile;
  const Contract& contract = *target.node.as<Contract>();
  ShaderWriter shader(target, width);
  const Axes axes = define_grid(shader, *this, variant);
  define_main_loop(shader, variant, axes);
  const MatrixShape fragment = traits().fragment;
  shader.define({{"SHARES_LHS", tile.shares_lhs},
                 {"OWN_VECTORS", own_vectors(tile)},
                 {"EXCHANGES", pumice::ceil_div(vectors(tile), exchanged_vectors(tile))},
                 {"EXCHANGED_VECTORS", exchanged_vectors(tile)},
                 {"LHS_PITCH", lhs_pitch(tile)},
                 {"K", axes.k.extent()},
                 {"BUFFER_CHUNKS", buffer_chunks(tile)},
                 {"SHARED_CHUNKS", shared_chunks(tile)},
                 {"SUMS_ROWS", contract.sums_rows},
                 {"ROW_PARTS", row_parts(tile)}});
  if (contract.sums_rows && !target.node.narrowings.empty())
    shader.define({{"MEAN_CHECK", shader.add_range_check(target.node.narrowings)}});

  // The workgroup fetches a K tile of lhs together, or else each subtile fetches one K step of its own rows.
  Axis rows = axes.m;
  Axis k = axes.k;
  if (!tile.shares_lhs) {
    rows.block = tile.fragments.m * fragment.m;
    k.block = fragment.k;
  }
  shader.define({{"ROW_BLOCKS", rows.blocks()}});
  const int fetchers = tile.shares_lhs ? threads(tile) : partition_.lhs_lanes;
  const int run = tile.shares_lhs ? 1 : partition_.lane_chunks;

  Holes holes = write_own_vectors(shader, variant, axes);
  const std::string_view skeleton = prepare(shader, tile, axes, holes);
  holes["fetch_lhs"] = write_fetch(shader, contract.lhs, traits().chunk_elements, fetchers, axes.batch, rows, k, run);
  holes.merge(write_groups(shader));
  return shader.finish(skeleton, holes);
}

// At the end of a loop's body, drivers copy the registers that are being prefetched into, and so wait for those loads.
// A short product is better off with no loop at all.
bool RegisterGemm::is_unrolled(const GemmVariant& variant, const Axes& axes) const {
  const GemmTile& tile = variant.tile;
  const int64_t in_iteration = int64_t{code_length()} * tile.fragments.m * tile.fragments.n * tile.fragments.k;
  const auto iterations = ceil_div(axes.k.blocks(), variant.split_k).constant();
  if (!iterations || *iterations * in_iteration > table_of(variant, profile_).max_unrolled_fragments) return false;
  if (*iterations <= 2 || tile.shares_lhs || tile.subtiles.k > 1) return true;
  // With neither a loop nor a barrier, each step waits for its own loads. Only a GPU full of threads hides that.
  const auto tiles = (axes.batch.blocks() * axes.m.blocks() * axes.n.blocks()).constant();
  return !tiles || *tiles * threads(tile) >= profile_.compute_units * profile_.architecture->unit.threads;
}

void RegisterGemm::define_main_loop(ShaderWriter& shader, const GemmVariant& variant, const Axes& axes) const {
  const bool unrolled = is_unrolled(variant, axes);
  const int factor = unroll_factor(variant.tile);
  const bool divides = !unrolled && factor > 0 && exact_div(axes.k.extent(), factor * axes.k.block * variant.split_k);
  shader.define({{"PREFETCHES_WEIGHTS", limits_.prefetches_weights},
                 {"K_LOOP", unrolled ? "[[unroll]]" : "[[dont_unroll]]"},
                 {"UNROLL_FACTOR", divides ? factor : 0}});
}

// The epilogue, written out for each of a thread's vectors.
Holes RegisterGemm::write_own_vectors(ShaderWriter& shader, const GemmVariant& variant, const Axes& axes) const {
  const GemmTile& tile = variant.tile;
  const Node& node = shader.node();
  const MatrixShape fragment = traits().fragment;
  CodeWriter code(shader, kVectorColumns);
  const Dim batch = code.argument("batch", axes.batch.extent());
  const Dim first_row = code.argument("tile_m", axes.m.blocks()) * axes.m.block +
                        code.argument("subtile_m", tile.subtiles.m) * tile.fragments.m * fragment.m +
                        code.argument("row_lane", partition_.row_lanes) * partition_.row_run;
  const Dim first_column =
      code.argument("tile_n", axes.n.blocks()) * axes.n.block +
      code.argument("subtile_n", tile.subtiles.n) * tile.fragments.n * fragment.n +
      code.argument("column_lane", fragment.n / partition_.lane_columns) * partition_.lane_columns + code.component();
  const Dim slice = code.argument("subtile_k", tile.subtiles.k);

  const std::array grid = vector_grid(tile);
  OwnVectors all(code, node);
  for (int own = 0; own < own_vectors(tile); ++own) {
    const Dim vector = slice + own * tile.subtiles.k;
    const Index at = unflatten(vector, {grid.begin(), grid.end()});
    // One piece of code serves all the vectors, so each gets results of its own.
    const auto result = [&](int number) { return Expr::result(Contract::kResults * own + number, DataType::kFloat32); };
    code.assume(result(Contract::kSum), fmt::format("own[{}]", own), kVectorColumns);
    code.assume(result(Contract::kRowSum), fmt::format("row_sums[{}][0]", own), 1);
    code.assume(result(Contract::kRowSumOfSquares), fmt::format("row_sums[{}][1]", own), 1);
    Rewriter renumber(
        [&](const Expr& part) { return part.op() == Op::kResult ? std::optional(result(part.id())) : std::nullopt; });
    const Index element{batch, first_row + at[0] * (partition_.row_lanes * partition_.row_run) + at[1],
                        first_column + at[2] * fragment.n + at[3] * kVectorColumns};
    all.add(Point(code, axes.of_result(), element), renumber(node.value), below(vector, vectors(tile)));
  }

  // A thread with few vectors makes its loads even before the main loop.
  const Architecture::Gemm& table = table_of(variant, profile_);
  const std::string loads = all.write_loads(table.max_early_loads);
  const std::string stores = all.write_stores();
  if (own_vectors(tile) <= table.max_prefetched_vectors) return {{"prefetch", loads}, {"finish", stores}};
  return {{"prefetch", ""}, {"finish", loads + "\n" + stores}};
}

}  // namespace pumice::kernels::gemm
