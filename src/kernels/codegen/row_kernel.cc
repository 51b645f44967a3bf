#include "kernels/codegen/row_kernel.h"

#include <algorithm>
#include <bit>

#include "base/numbers.h"
#include "kernels/codegen/code_writer.h"

namespace pumice::kernels {

using namespace ir;

RowKernel::RowKernel(const Target& target)
    : target_(target),
      rows_(element_count(extents_of(target.node.kept))),
      length_(element_count(extents_of(target.node.reduced))),
      threads_(static_cast<int>(std::bit_floor(
          static_cast<unsigned>(std::min(target.architecture().elementwise_threads, target.profile.max_threads))))) {}

int64_t RowKernel::padded_length(Evaluator& sizes) const {
  const auto exact = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(sizes(length_))));
  if (length_.constant()) return exact;
  const int64_t short_row = target_.architecture().subgroup_size;
  return exact <= short_row ? short_row : std::max(exact, Sort::kLongestRow);
}

int64_t RowKernel::groups(Evaluator& sizes, int64_t rows_in_group) const {
  return sizes(length_) == 0 ? 0 : pumice::ceil_div(sizes(rows_), rows_in_group);
}

Holes RowKernel::write_ends(ShaderWriter& shader, const char* input_name, const Expr& input, const char* result_name,
                            DataType result_type) const {
  const Node& node = target_.node;
  shader.define({{"THREADS", threads_}, {"ROWS", rows_}, {"LENGTH", length_}});
  const auto loops = [&](CodeWriter& code) {
    Rewriter rewriter;
    rewriter.bind_flat(node.kept, code.argument("row", rows_));
    rewriter.bind_flat(node.reduced, code.argument("place", length_));
    return rewriter;
  };
  CodeWriter load(shader, 1);
  load.assign(input_name, loops(load)(input));
  CodeWriter store(shader, 1);
  Rewriter at = loops(store);
  store.assume(Expr::result(0, result_type), result_name, 1);
  store.store(node.output, at(node.position), at(node.value));
  return {{"load", load.finish()}, {"store", store.finish()}};
}

}  // namespace pumice::kernels
