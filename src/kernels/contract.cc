// The kernel for Contract: every matrix product and convolution.
#include <fmt/format.h>

#include "base/numbers.h"
#include "ir/strides.h"
#include "kernels/contract_tile.h"
#include "kernels/embedded_glsl.h"
#include "kernels/operand.h"

namespace pumice::kernels {

using namespace ir;

namespace {

class ContractKernel : public Kernel {
 public:
  explicit ContractKernel(const Target& target)
      : target_(target),
        contract_(*target.node.as<Contract>()),
        core_(target.profile, contract_.half_operands),
        batch_(target.node.kept[0]),
        row_(target.node.kept[1]),
        column_(target.node.kept[2]),
        depth_(target.node.reduced[0]),
        extents_(extents_of({batch_, row_, column_, depth_})) {}

  Dispatch plan(Evaluator& sizes) const override {
    const Problem problem = problem_for(sizes);
    return dispatch(problem,
                    choose_tile(target_.profile, core_, problem, is_static(extents_) ? Sizes::kFixed : Sizes::kFree));
  }

  std::vector<Dispatch> alternatives(Evaluator& sizes) const override {
    const Problem problem = problem_for(sizes);
    std::vector<Dispatch> all;
    for (const Tile& tile : candidate_tiles(target_.profile, core_, problem, Sizes::kFixed))
      all.push_back(dispatch(problem, tile));
    return all;
  }

 private:
  Problem problem_for(Evaluator& sizes) const {
    return {sizes(extents_[0]), sizes(extents_[1]), sizes(extents_[2]), sizes(extents_[3]), contract_.packed_rhs};
  }

  Dispatch dispatch(const Problem& problem, const Tile& tile) const {
    const int64_t tiles = tile.tiles(core_, problem);
    const MatrixShape size = tile.elements(core_);
    const int64_t shared_tiles = tile.splits > 1 ? tiles : 0;
    return {.variant = fmt::format("{} {}", core_.matrix_units ? "matrix" : "plain", tile.name()),
            .write_shader = [this, tile](IndexWidth width) { return write(tile, width); },
            .groups = tiles * tile.splits,
            .scratch_bytes = shared_tiles * tile.splits * size.rows * size.columns * 4,
            .counters = shared_tiles};
  }

  // Whether a chunk should hold neighbouring depths, rather than neighbouring rows or columns.
  bool lies_along_depth(const Expr& operand, const Dim& line) const {
    for (const Expr& load : loads_in({operand})) {
      if (!load.depends_on(line) || !load.depends_on(depth_)) continue;
      const Dim offset = target_.graph.offset_of(load);
      return typical_stride(offset, depth_) <= typical_stride(offset, line);
    }
    return operand.depends_on(depth_);
  }

  Shader write(const Tile& tile, IndexWidth width) const {
    const MatrixShape size = tile.elements(core_);
    const bool lhs_along_depth = lies_along_depth(contract_.lhs, row_);
    const bool rhs_along_depth = contract_.packed_rhs ? core_.matrix_units : lies_along_depth(contract_.rhs, column_);
    const int finish_lanes = vector_width(target_.graph.tensors[target_.node.output]);

    ShaderWriter shader(target_, width);
    if (core_.matrix_units) shader.use_matrices();
    shader.define({{"FRAGMENT_ROWS", core_.fragment.rows},
                   {"FRAGMENT_COLUMNS", core_.fragment.columns},
                   {"FRAGMENT_DEPTH", core_.fragment.depth},
                   {"ROW_FRAGMENTS", tile.fragments.rows},
                   {"COLUMN_FRAGMENTS", tile.fragments.columns},
                   {"DEPTH_FRAGMENTS", tile.fragments.depth},
                   {"ROW_WORKERS", tile.workers.rows},
                   {"COLUMN_WORKERS", tile.workers.columns},
                   {"DEPTH_WORKERS", tile.workers.depth},
                   {"THREADS", tile.threads(core_)},
                   {"SPLITS", tile.splits},
                   {"CHUNK", core_.chunk_elements},
                   {"LHS_ALONG_DEPTH", lhs_along_depth},
                   {"RHS_ALONG_DEPTH", rhs_along_depth},
                   {"DIRECT_RHS", tile.direct_rhs},
                   {"FINISH_LANES", finish_lanes}});
    shader.define_size("BATCH", extents_[0]);
    shader.define_size("ROW_TILES", ceil_div(extents_[1], size.rows));
    shader.define_size("COLUMN_TILES", ceil_div(extents_[2], size.columns));
    shader.define_size("SLABS", ceil_div(extents_[3], size.depth));
    if (tile.splits > 1) {
      shader.define("SCRATCH", shader.parameter({.kind = Parameter::Kind::kScratch}));
      shader.define("COUNTERS", shader.parameter({.kind = Parameter::Kind::kCounters}));
    }
    if (tile.direct_rhs) {
      const ir::Shape& packed = target_.graph.tensors[contract_.rhs.id()].shape;
      shader.define("PACKED_RHS", shader.parameter({.kind = Parameter::Kind::kAddress, .tensor = contract_.rhs.id()}));
      shader.define_size("PACKED_COLUMNS", packed[1]);
      shader.define_size("PACKED_DEPTH", packed[2]);
    }

    const Axis batch{"batch", batch_};
    const Axis row{"row", row_, size.rows};
    const Axis column{"column", column_, size.columns};
    const Axis depth{"depth", depth_, size.depth};
    std::vector<Axis> rhs_axes{batch, column, depth};
    if (contract_.packed_rhs) rhs_axes[rhs_along_depth ? 2 : 1].readable_to = core_.chunk_elements;
    const int chunk = core_.chunk_elements;
    return shader.finish(
        fill("contract.glsl",
             {{"core", std::string(embedded_glsl(core_.matrix_units ? "core_matrix.glsl" : "core_plain.glsl"))},
              {"fetch_lhs", write_fetch(shader, contract_.lhs, chunk, {batch, row, depth}, lhs_along_depth ? 2 : 1)},
              {"fetch_rhs", write_fetch(shader, contract_.rhs, chunk, rhs_axes, rhs_along_depth ? 2 : 1)},
              {"finish", write_finish(shader, target_.node, 0, finish_lanes, {batch, row, column})}}));
  }

  Target target_;
  const Contract& contract_;
  Core core_;
  Dim batch_, row_, column_, depth_;
  ir::Shape extents_;  // Of those four.
};

}  // namespace

std::unique_ptr<Kernel> make_contract_kernel(const Target& target) { return std::make_unique<ContractKernel>(target); }

}  // namespace pumice::kernels
