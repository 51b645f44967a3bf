// The passes from a lowered graph to one whose every node is a kernel, in the order that they run.
#pragma once

#include "base/options.h"
#include "hardware/device_profile.h"
#include "ir/graph.h"
#include "ir/symbols.h"
#include "passes/precision/precision.h"
#include "passes/precision/uses.h"

namespace pumice::passes {

// Runs them all. After each, PUMICE_DUMP writes the graph and PUMICE_VERIFY checks it. A choice that depends on a
// size adds a guard to `symbols`.
void optimize(ir::Graph& graph, ir::Symbols& symbols, const DeviceProfile& profile, const Options& options,
              const Widenings& widenings = {});

// Drops the nodes that no output depends on, such as the shape arithmetic that the host has taken over.
void remove_dead_nodes(ir::Graph& graph);

// Readers of a reshaped or transposed copy of an embedding table read the table itself.
void tie_constants(ir::Graph& graph);

// Cuts the rows of a reduction or a scan into parts, where they are too long and too few to keep the GPU busy.
void split_long_rows(ir::Graph& graph, ir::Symbols& symbols, const DeviceProfile& profile);

// Makes sure that all readers of a float16 or bfloat16 tensor see one value, whatever is fused.
void keep_roundings(ir::Graph& graph, const Uses& uses);

// Rounds quotients, roots and logarithms correctly wherever their last bit may show.
void make_functions_exact(ir::Graph& graph, const Uses& uses);

// Readers of a view (Reshape, Transpose, Slice, Expand...), a dequantised tensor or a host value compute it themselves.
void inline_views(ir::Graph& graph);

// Makes a Contract of two dequantised tensors one of int8s.
void multiply_int8s(ir::Graph& graph);

// Moves a constant factor from attention's queries or keys to their product.
void hoist_scales(ir::Graph& graph, const Uses& uses);

// Marks what is computed from constants alone, and is no larger than they are, as computed once.
void fold_constants(ir::Graph& graph);

// Parts a norm of few, long rows into a node for their statistics and a formula that applies those.
void separate_large_norms(ir::Graph& graph, ir::Symbols& symbols, const DeviceProfile& profile);
// Takes those statistics in parts, each of one channel.
void split_large_norms(ir::Graph& graph, ir::Symbols& symbols, const DeviceProfile& profile);

// Applies the four fusions below until none applies. Each returns whether it changed the graph.
void fuse(ir::Graph& graph, const DeviceProfile& profile);
// A formula moves into its only reader, if that reads each element once.
enum class IntoConcats : bool { kNo, kYes };
bool inline_into_reader(ir::Graph& graph, IntoConcats into_concats);
// A formula moves into the store of the reduction or product that it reads.
bool fuse_epilogues(ir::Graph& graph);
// A cheap formula moves into all of its readers.
bool duplicate_cheap_formulas(ir::Graph& graph);
// A reduction moves into a reader that walks the same rows, which makes one kernel of a spelled-out norm or softmax.
bool fuse_rows(ir::Graph& graph, const DeviceProfile& profile);

// Leaves a node's last rounding to its store, where that does the same for nothing.
void round_at_stores(ir::Graph& graph, const DeviceProfile& profile);

// Replaces a product, a softmax and another product by Attention.
void match_attention(ir::Graph& graph, const DeviceProfile& profile);

// Orders each node's loops to follow its input's memory, and its output's axes to follow its loops.
void choose_layouts(ir::Graph& graph);

// Makes a 3x3 convolution after a nearest doubling four 2x2 convolutions of the image as it was.
void shrink_upsampled_filters(ir::Graph& graph, const Uses& uses);

// Computes 3x3 convolutions by Winograd's algorithm, where that is estimated to be faster.
void use_winograd(ir::Graph& graph, ir::Symbols& symbols, const Uses& uses, const DeviceProfile& profile,
                  const Options& options);

// Gives each Contract the loops of a GEMM: batch, M, N and K. Int8s become words of four.
void flatten_contractions(ir::Graph& graph);

// Reads the weights that will be rounded, on all cores. Each remembers its peaks, which later passes ask for.
void measure_weights(const ir::Graph& graph);

// A rotary embedding, or the update of a KV cache, moves into the epilogue of the product before it.
void fuse_projections(ir::Graph& graph, const DeviceProfile& profile);

// Makes one product of those that share their left operand.
void merge_siblings(ir::Graph& graph, const DeviceProfile& profile);

// A product of normalised rows takes them as they were, with the gain in its weight and the rest in its epilogue.
// That rounds in other places than the model does, so it is only for `precision=fp16`.
void fold_norms(ir::Graph& graph, const DeviceProfile& profile, const Widenings& widenings);

// Scales the columns of the weights that would not fit fp16 as they are, or whose sums in fp16 would not.
void scale_weights(ir::Graph& graph, const DeviceProfile& profile);

// A gated activation or a recurrent cell moves into the epilogue of the product, or products, whose columns it joins.
void fuse_gates(ir::Graph& graph, const DeviceProfile& profile);

// The producers of a Concat's inputs store straight into its result.
void concatenate_in_place(ir::Graph& graph);

// Adds the folded copies of weights that the kernels read fastest.
void pack_weights(ir::Graph& graph, const DeviceProfile& profile, bool half_precision);

// A norm of very few rows moves into the prologues of the GEMVs that read it.
void inline_norms(ir::Graph& graph, ir::Symbols& symbols, const DeviceProfile& profile);

// A rotary embedding, or the update of a KV cache, moves into the store of the norm before it.
void fuse_head_norms(ir::Graph& graph);

// The first layer of a small perceptron moves into the prologue of the GEMV of its second.
void inline_hidden_layers(ir::Graph& graph, const DeviceProfile& profile);

// Gives each folded tensor an identity, so that the programs of an ORT session share it.
void identify_folded_tensors(ir::Graph& graph);

// Gives nodes that differ only in constant offsets those offsets as parameters, and so one shader.
void share_shaders(ir::Graph& graph);

}  // namespace pumice::passes
