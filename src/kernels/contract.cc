// The kernel for Contract: every matrix product and convolution.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/numbers.h"
#include "ir/strides.h"
#include "kernels/contract_tile.h"
#include "kernels/embedded_glsl.h"
#include "kernels/operand.h"

namespace pumice::kernels {

using namespace ir;

namespace {

// Biases and residuals are loaded before the first store, so that they are in flight together. A thread with few
// vectors to finish even loads them before it starts to multiply.
constexpr int kMostEarlyLoads = 32;
constexpr int kMostPrefetchedVectors = 4;

// Around a loop, drivers copy the registers being prefetched into, and so wait for them. Short products have no loop.
constexpr int64_t kMostUnrolledFragments = 64;

// Staging shares each element of rhs among the rows of a tile. With so few, as when a language model decodes, it is
// cheaper for each row to reduce rhs straight from memory. A packed rhs has tiles of its own for that.
constexpr int64_t kFewRows = 4;

class ContractKernel : public Kernel {
 public:
  explicit ContractKernel(const Target& target)
      : target_(target),
        contract_(*target.node.as<Contract>()),
        core_(target.profile, contract_),
        loops_(join(target.node.kept, target.node.reduced)),
        extents_(extents_of(loops_)) {
    if (contract_.packed_rhs || contract_.has_words() || proves_less(kFewRows, extents_[1])) return;
    as_reduction_ = target.node;
    as_reduction_.narrowings.clear();  // It rounds no operand.
    as_reduction_.primitive = Reduce{{{Op::kAdd, contract_.rhs * contract_.lhs, is_float(contract_.lhs.type())}}};
    for_few_rows_ = make_reduce_kernel({target.graph, as_reduction_, target.profile});
  }

  Dispatch plan(Evaluator& sizes) const override {
    const Problem problem = problem_for(sizes);
    if (for_few_rows_ && problem.rows <= kFewRows) return for_few_rows_->plan(sizes);
    return dispatch(problem, tile_for(problem));
  }

  std::vector<Dispatch> neighbours(Evaluator& sizes) const override {
    std::vector<Dispatch> all;
    for (const Scaled& scaled : nearby(sizes)) {
      const Problem problem = problem_for(scaled);
      if (!for_few_rows_ || problem.rows > kFewRows) all.push_back(dispatch(problem, tile_for(problem)));
    }
    return all;
  }

  std::vector<Dispatch> alternatives(Evaluator& sizes) const override {
    const Problem problem = problem_for(sizes);
    std::vector<Dispatch> all;
    if (for_few_rows_ && problem.rows <= kFewRows) all = for_few_rows_->alternatives(sizes);
    for (const Tile& tile : promising_tiles(target_.profile, core_, problem)) all.push_back(dispatch(problem, tile));
    return all;
  }

 private:
  struct Axes {
    Axis batch, row, column, depth;
  };

  Problem problem_for(auto& sizes) const {
    return {sizes(extents_[0]), sizes(extents_[1]), sizes(extents_[2]), sizes(extents_[3])};
  }

  Tile tile_for(const Problem& problem) const {
    // All numbers of rows within one fragment get the same tile, so it may as well be the best.
    const bool is_settled = contract_.packed_rhs && problem.rows <= core_.fragment.rows;
    return choose_tile(target_.profile, core_, problem,
                       is_static(extents_) || is_settled ? Sizes::kFixed : Sizes::kFree);
  }

  Dispatch dispatch(const Problem& problem, const Tile& tile) const {
    const int64_t tiles = tile.tiles(core_, problem);
    const int64_t shared_tiles = tile.splits > 1 ? tiles : 0;
    return {.variant = tile.name(core_),
            .write_shader = [this, tile](IndexWidth width) { return write(tile, width); },
            .groups = tiles * tile.splits,
            .scratch_bytes = shared_tiles * tile.splits * tile.scratch_bytes(core_),
            .counters = shared_tiles};
  }

  Shader write(const Tile& tile, IndexWidth width) const {
    const MatrixShape size = tile.elements(core_);
    const Axes axes{.batch = {"batch", loops_[0]},
                    .row = {"row", loops_[1], size.rows},
                    .column = {"column", loops_[2], size.columns},
                    .depth = {.name = "depth", .variable = loops_[3], .block = size.depth, .is_summed = true}};

    ShaderWriter shader(target_, width);
    shader.define({{"ROW_FRAGMENTS", tile.fragments.rows},
                   {"COLUMN_FRAGMENTS", tile.fragments.columns},
                   {"DEPTH_FRAGMENTS", tile.fragments.depth},
                   {"ROW_WORKERS", tile.workers.rows},
                   {"COLUMN_WORKERS", tile.workers.columns},
                   {"DEPTH_WORKERS", tile.workers.depth},
                   {"THREADS", tile.threads(core_)},
                   {"SPLITS", tile.splits},
                   {"INTEGER_SUMS", is_integer(contract_.lhs.type())},
                   {"WORDS", contract_.has_words()}});
    shader.define_size("BATCH", extents_[0]);
    shader.define_size("ROW_TILES", axes.row.blocks());
    shader.define_size("COLUMN_TILES", axes.column.blocks());
    shader.define_size("SLABS", axes.depth.blocks());
    if (tile.splits > 1) shader.use_scratch();
    const bool in_registers = core_.kind == Core::Kind::kQuads;
    const std::string body = in_registers ? write_in_registers(shader, tile, axes) : write_staged(shader, tile, axes);
    return shader.finish(fmt::format("{}\n{}", embedded_glsl("contract_grid.glsl"), body));
  }

  // Whether a chunk should hold neighbouring depths, rather than neighbouring rows or columns.
  bool lies_along_depth(const Expr& operand, const Dim& line) const {
    const Dim& depth = loops_[3];
    for (const Expr& load : loads_in({operand})) {
      if (!load.depends_on(line) || !load.depends_on(depth)) continue;
      const Dim offset = target_.graph.offset_of(load);
      return typical_stride(offset, depth) <= typical_stride(offset, line);
    }
    return operand.depends_on(depth);
  }

  std::string write_staged(ShaderWriter& shader, const Tile& tile, const Axes& axes) const {
    const bool matrix_units = core_.kind == Core::Kind::kMatrix;
    // The bytes of a word are neighbours along the depth, and matrix units need whole lines that lie one way.
    const bool byte_matrices = matrix_units && contract_.has_words();
    const bool lhs_along_depth = byte_matrices || lies_along_depth(contract_.lhs, axes.row.variable);
    const bool rhs_along_depth =
        contract_.packed_rhs ? matrix_units : byte_matrices || lies_along_depth(contract_.rhs, axes.column.variable);
    const int finish_lanes = vector_width(target_.graph.tensors[target_.node.output]);
    if (matrix_units) shader.use_matrices();
    if (contract_.has_words() && !matrix_units) shader.use_byte_dots();
    shader.define({{"FRAGMENT_ROWS", core_.fragment.rows},
                   {"FRAGMENT_COLUMNS", core_.fragment.columns},
                   {"FRAGMENT_DEPTH", core_.fragment.depth},
                   {"CHUNK", core_.chunk_elements},
                   {"LHS_ALONG_DEPTH", lhs_along_depth},
                   {"RHS_ALONG_DEPTH", rhs_along_depth},
                   {"FINISH_LANES", finish_lanes}});

    const auto fetch = [&](const Expr& operand, Axis lines, bool along_depth, bool is_padded) {
      Axis along = axes.depth;
      if (!along_depth) std::swap(lines, along);
      if (is_padded) along.readable_to = core_.chunk_elements;
      return write_fetch(shader, operand, core_.chunk_elements, tile.threads(core_), axes.batch, lines, along);
    };
    const char* plain = is_integer(contract_.lhs.type()) ? "core_integer.glsl" : "core_plain.glsl";
    return fill("contract_staged.glsl",
                {{"core", std::string(embedded_glsl(matrix_units ? "core_matrix.glsl" : plain))},
                 {"fetch_lhs", fetch(contract_.lhs, axes.row, lhs_along_depth, false)},
                 {"fetch_rhs", fetch(contract_.rhs, axes.column, rhs_along_depth, contract_.packed_rhs)},
                 {"finish",
                  write_finish(shader, target_.node, 0, finish_lanes, std::array{axes.batch, axes.row, axes.column})}});
  }

  std::string write_in_registers(ShaderWriter& shader, const Tile& tile, const Axes& axes) const {
    shader.use_quads();
    define_rounds(shader, tile, axes);
    shader.define({{"SHARES_LHS", tile.shares_lhs},
                   {"SUMS_ROWS", contract_.sums_rows},
                   {"SUM_PASS_VECTORS", tile.sum_pass_vectors(core_)}});
    define_packed_weight(shader);
    shader.define_size("DEPTH", extents_[3]);
    if (contract_.sums_rows && !target_.node.narrowings.empty())
      shader.define({{"MEAN_CHECK", shader.add_range_check(target_.node.narrowings)}});

    // What is fetched together: a slab by the workgroup, or one step of its own rows by a worker.
    Axis rows = axes.row;
    Axis depth = axes.depth;
    if (!tile.shares_lhs) {
      rows.block = tile.fragments.rows * core_.fragment.rows;
      depth.block = core_.fragment.depth;
    }
    shader.define_size("ROW_BLOCKS", rows.blocks());
    const int fetchers = tile.shares_lhs ? tile.threads(core_) : core_.worker_threads;
    Holes holes = write_own_vectors(shader, tile, axes);
    holes["product"] =
        contract_.in_thirds ? write_thirds(shader, axes) : std::string(embedded_glsl("product_halves.glsl"));
    holes["fetch_lhs"] = write_fetch(shader, contract_.lhs, core_.chunk_elements, fetchers, axes.batch, rows, depth);
    return fmt::format("{}\n{}\n{}", embedded_glsl("quads.glsl"), embedded_glsl("packed_weights.glsl"),
                       fill("contract_registers.glsl", holes));
  }

  std::string write_thirds(ShaderWriter& shader, const Axes& axes) const {
    shader.use_thirds();
    CodeWriter code(shader, 4);
    const std::array kept{axes.batch, axes.row, axes.column};
    Index index = element_arguments(code, kept);
    index.push_back(code.argument("depth", extents_[3]));
    Point point(code, std::array{axes.batch, axes.row, axes.column, axes.depth}, index);
    code.assign("left", point(contract_.lhs));
    code.assign("right", point(contract_.rhs));
    return fill("product_thirds.glsl",
                {{"operands", code.finish()}, {"finish", write_finish(shader, target_.node, 0, 4, kept)}});
  }

  // How glsl/contract_registers.glsl loops over the slabs.
  void define_rounds(ShaderWriter& shader, const Tile& tile, const Axes& axes) const {
    const int64_t round_fragments =
        int64_t{contract_.in_thirds ? 8 : 1} * tile.fragments.rows * tile.fragments.columns * tile.fragments.depth;
    const auto rounds = ceil_div(axes.depth.blocks(), tile.splits).constant();
    const bool unrolls = rounds && *rounds * round_fragments <= kMostUnrolledFragments;
    // A loop over all rounds stages the last slab again, which must not be summed twice. Thirds are long enough singly.
    const int trip = contract_.in_thirds ? 1 : tile.shares_lhs && !contract_.sums_rows ? 2 : 0;
    const bool is_even = !unrolls && trip > 0 && exact_div(extents_[3], trip * axes.depth.block * tile.splits);
    shader.define("ROUNDS_LOOP", unrolls ? "[[unroll]]" : "[[dont_unroll]]");
    shader.define({{"ROUNDS_IN_A_TRIP", is_even ? trip : 0}});
  }

  // For glsl/packed_weights.glsl.
  void define_packed_weight(ShaderWriter& shader) const {
    const auto define_tensor = [&](const char* name, TensorId id) -> const Tensor& {
      shader.define(name, shader.parameter({.kind = Parameter::Kind::kAddress, .tensor = id}));
      return target_.graph.tensors[id];
    };
    const std::optional<PackedCodes>& codes = contract_.packed_codes;
    const Tensor& packed = define_tensor("PACKED", codes ? codes->codes : contract_.rhs.id());
    shader.define_size("PACKED_COLUMNS", packed.shape[1]);
    shader.define_size("STEPS", packed.shape[2]);
    shader.define({{"CODE_BITS", codes ? codes->bits : 0}});
    if (!codes) return;
    const Tensor& scales = define_tensor("SCALES", codes->scales);
    shader.define_size("BLOCKS", scales.shape[2]);
    shader.define({{"BLOCK", codes->block},
                   {"HALF_SCALES", scales.storage == DataType::kFloat16},
                   {"ZERO_POINT", codes->zero_point}});
    if (codes->zero_points >= 0) define_tensor("ZERO_POINTS", codes->zero_points);
  }

  // The epilogue, for each of a thread's vectors as glsl/contract_registers.glsl numbers them.
  Holes write_own_vectors(ShaderWriter& shader, const Tile& tile, const Axes& axes) const {
    CodeWriter code(shader, 4);
    const Dim batch = code.argument("batch", extents_[0]);
    const Dim first_row = code.argument("row_tile", axes.row.blocks()) * axes.row.block +
                          code.argument("worker_row", tile.workers.rows) * tile.fragments.rows * 16 +
                          code.argument("in_quad", 4) * 2;
    const Dim first_column = code.argument("column_tile", axes.column.blocks()) * axes.column.block +
                             code.argument("worker_column", tile.workers.columns) * tile.fragments.columns * 32 +
                             code.argument("quad", 8) * 4 + code.lane();
    const Dim worker_depth = code.argument("worker_depth", tile.workers.depth);
    const int vectors = 4 * tile.fragments.rows * tile.fragments.columns;

    std::vector<Point> points;
    std::vector<Expr> values;
    std::vector<Expr> is_own;
    for (int own = 0; own * tile.workers.depth < vectors; ++own) {
      const Dim vector = worker_depth + own * tile.workers.depth;
      const Index at = unflatten(vector, {2 * tile.fragments.rows, 2, tile.fragments.columns});
      Point& point = points.emplace_back(code, std::array{axes.batch, axes.row, axes.column},
                                         Index{batch, first_row + at[0] * 8 + at[1], first_column + at[2] * 32});
      // Each vector has results of its own.
      const auto result = [&](int number) { return Expr::result(3 * own + number, DataType::kFloat32); };
      code.assume(result(0), fmt::format("own[{}]", own), 4);
      for (const int power : {1, 2}) code.assume(result(power), fmt::format("row_sums[{}][{}]", own, power - 1), 1);
      Rewriter renumber(
          [&](const Expr& part) { return part.op() == Op::kResult ? std::optional(result(part.id())) : std::nullopt; });
      values.push_back(renumber(point(target_.node.value)));
      is_own.push_back(below(vector, vectors));
    }

    const auto is_early_load = [](const Expr& part) {
      return part.op() == Op::kLoad && std::ranges::count(parts_of({part}), Op::kResult, &Expr::op) == 0;
    };
    const std::vector<Expr> loads = certain_parts(values, is_early_load);
    for (const Expr& load : loads | std::views::take(kMostEarlyLoads)) code.evaluate(load);
    Holes holes{{"prefetch", values.size() <= kMostPrefetchedVectors ? code.finish() : ""}};
    for (size_t own = 0; own < values.size(); ++own)
      write_store(code, target_.node, values[own], points[own], is_own[own]);
    holes["finish"] = code.finish();
    return holes;
  }

  Target target_;
  const Contract& contract_;
  Core core_;
  Index loops_;  // Batch, row, column, depth.
  ir::Shape extents_;
  Node as_reduction_;
  std::unique_ptr<Kernel> for_few_rows_;
};

}  // namespace

std::unique_ptr<Kernel> make_contract_kernel(const Target& target) { return std::make_unique<ContractKernel>(target); }

}  // namespace pumice::kernels
