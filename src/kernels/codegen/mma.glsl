// The matrix units of a device whose layout is known, with their operands and sums as plain registers.
//
// The LANES lanes of a subgroup hold each matrix between them. A lane has some of the rows, and the same few columns of
// each. Its elements are numbered here in one way for every device, whatever order the driver keeps them in:
//
//   left    LEFT_ROWS x LEFT_DEPTH        By pair along K, then by row. A word is such a pair.
//   right   RIGHT_COLUMNS x RIGHT_DEPTH   By column, then along K.
//   sums    SUM_ROWS x SUM_COLUMNS        By row, then by column.
//
// For NVIDIA's GPUs those are 2 x 4 each. For RDNA 3 they are 1 x 16, 1 x 16 and 8 x 1, and two lanes hold each operand.
#include "kernels/codegen/lanes.glsl"

#pragma parameter int MMA_M, MMA_N, MMA_K
#pragma parameter bool IS_OPAQUE   // The layout is not the device's. See mma_staging.glsl.
#pragma parameter bool TRANSPOSED  // The instruction computes the transposed product, with the operands swapped.
#pragma parameter int LEFT_ROWS, LEFT_DEPTH, RIGHT_COLUMNS, RIGHT_DEPTH, SUM_ROWS, SUM_COLUMNS
// Which this lane is, of those that differ along an axis of a matrix.
#pragma parameter text LEFT_M_LANE, LEFT_K_LANE, RIGHT_N_LANE, RIGHT_K_LANE, SUM_M_LANE, SUM_N_LANE
#pragma parameter text LEFT_ELEMENT, RIGHT_ELEMENT, SUM_ELEMENT  // The driver's number for element `i`.

const int LEFT_WORDS = LEFT_ROWS * LEFT_DEPTH / 2;
const int RIGHT_WORDS = RIGHT_COLUMNS * RIGHT_DEPTH / 2;
const int SUM_ELEMENTS = SUM_ROWS * SUM_COLUMNS;
int sum_element(int i) { return SUM_ELEMENT; }

#define WORD_OF(chunks, number) chunks[(number) / 4][(number) % 4]

#if USES_MATRICES
#if USES_BFLOAT16
#define Operand bfloat16_t
#define unpack_operands(word) uintBitsToBFloat16EXT(unpack16(word))
#else
#define Operand float16_t
#define unpack_operands unpackFloat2x16
#endif

#if TRANSPOSED
#define Left coopmat<Operand, gl_ScopeSubgroup, MMA_K, MMA_M, gl_MatrixUseB>
#define Right coopmat<Operand, gl_ScopeSubgroup, MMA_N, MMA_K, gl_MatrixUseA>
#define Sums coopmat<float, gl_ScopeSubgroup, MMA_N, MMA_M, gl_MatrixUseAccumulator>
void multiply_add(Left left, Right right, inout Sums sums) { sums = coopMatMulAdd(right, left, sums); }
#else
#define Left coopmat<Operand, gl_ScopeSubgroup, MMA_M, MMA_K, gl_MatrixUseA>
#define Right coopmat<Operand, gl_ScopeSubgroup, MMA_K, MMA_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, MMA_M, MMA_N, gl_MatrixUseAccumulator>
void multiply_add(Left left, Right right, inout Sums sums) { sums = coopMatMulAdd(left, right, sums); }
#endif

#if !IS_OPAQUE
Left left_of(uint words[LEFT_WORDS]) {
  Left left;
  UNROLL for (int i = 0; i < 2 * LEFT_WORDS; ++i) left[LEFT_ELEMENT] = unpack_operands(words[i / 2])[i % 2];
  return left;
}

Right right_of(uint words[RIGHT_WORDS]) {
  Right right;
  UNROLL for (int i = 0; i < 2 * RIGHT_WORDS; ++i) right[RIGHT_ELEMENT] = unpack_operands(words[i / 2])[i % 2];
  return right;
}
#endif

void add_to(inout Sums sums, Sums more) { sums += more; }
Sums no_sums() { return Sums(0.0); }

// Sets `right` from the uvec4 array `memory`. Its lines lie `pitch` apart, and run along K or else along N.
#define LOAD_RIGHT(right, memory, first, pitch, along_k) \
  coopMatLoad(right, memory, first, pitch,               \
              along_k != (TRANSPOSED != 0) ? gl_CooperativeMatrixLayoutColumnMajor : gl_CooperativeMatrixLayoutRowMajor);

#define shuffle_xor subgroupShuffleXor
#else
#include "kernels/codegen/mma_emulation.glsl"
#endif

#if IS_OPAQUE
#include "kernels/codegen/mma_staging.glsl"
#else
// Convert once, around a whole run of products. Around each one, these make a driver five times as slow to compile.
Sums sums_of(float elements[SUM_ELEMENTS]) {
  Sums sums;
  UNROLL for (int i = 0; i < SUM_ELEMENTS; ++i) sums[sum_element(i)] = elements[i];
  return sums;
}

float[SUM_ELEMENTS] elements_of(Sums sums) {
  float elements[SUM_ELEMENTS];
  UNROLL for (int i = 0; i < SUM_ELEMENTS; ++i) elements[i] = sums[sum_element(i)];
  return elements;
}
#endif
