// Which element of a product each register of the matrix units gets, for any layout.
//
// A product does not care in which order K is taken, nor which register holds which column. So both orders are chosen
// to suit the layout: a lane then holds neighbours along K of a row of lhs, as they lie in memory, and ends with
// neighbouring columns of the result. The weight is packed to match. The idea is Marlin's (Frantar et al., 2024).
//
// The weight is the instruction's *left* operand, so the instruction's M is the product's N. A fragment is as many
// instructions wide and deep as give each lane four chunks of the weight, and a row of lhs four chunks too.
#pragma once

#include <optional>

#include "kernels/codegen/mma.h"
#include "kernels/gemm/packed_layout.h"
#include "kernels/gemm/registers/partition.h"

namespace pumice::kernels::gemm {

class FragmentOrder {
 public:
  // Nothing if the device's layout is unknown, or would leave a lane less than a whole vector of the result.
  static std::optional<FragmentOrder> of(const DeviceProfile& profile, int chunk_elements);

  const Mma& mma() const { return mma_; }
  MatrixShape fragment() const { return fragment_; }
  Partition partition() const;

  // Whether a lane can take whole chunks of lhs. Otherwise K keeps its order, and lhs is loaded from shared memory as
  // a cooperative matrix.
  bool takes_chunks() const { return takes_chunks_; }

  // Whether a lane's weights are whole chunks of a few neighbouring columns, which it can decode or convert.
  bool has_whole_columns() const;
  int weight_depth() const { return span_of(own_weights(), MatrixAxis::kK); }  // Of each such column.

  // A lane's chunks are its left operands as they are.
  PackedLayout by_operands() const;
  // A lane's chunks are each of one column.
  PackedLayout by_columns() const;
  // The same for words of `word_codes` neighbours along K.
  PackedLayout by_words(int word_codes) const;

  // Defines the parameters of packed_weights.glsl and of what it includes.
  void define(ShaderWriter& shader) const;

 private:
  FragmentOrder(Mma mma, int chunk_elements);
  bool is_usable() const;
  AxisBits own_weights() const;
  PackedLayout packed(const AxisBits& own, int chunk_elements) const;

  Mma mma_;
  int chunk_elements_;
  MatrixShape fragment_;
  bool takes_chunks_;
  AxisBits wider_, deeper_;  // Which instruction of the fragment, as further bits of the instruction's M and K.
  AxisBits k_, columns_;     // What the bits of the product's K and N are, within a fragment.
};

}  // namespace pumice::kernels::gemm
