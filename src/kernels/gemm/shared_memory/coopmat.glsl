// GEMM on the matrix units through VK_KHR_cooperative_matrix, whatever their shape and layout. A subtile belongs to one
// subgroup. The operands are halves, or words of four int8s.
#include "kernels/gemm/shared_memory/shared_memory_tiles.glsl"

#pragma parameter bool INT8_WORDS

#if INT8_WORDS
#define Lhs coopmat<int8_t, gl_ScopeSubgroup, FRAGMENT_M, (4 * FRAGMENT_K), gl_MatrixUseA>
#define Rhs coopmat<int8_t, gl_ScopeSubgroup, (4 * FRAGMENT_K), FRAGMENT_N, gl_MatrixUseB>
#else
#define Lhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#endif
#define Sums coopmat<Sum, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>
#define NO_SUMS Sums(Sum(0))
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

uint subtile_index() { return gl_SubgroupID; }

Lhs load_lhs(int first) {
  Lhs fragment;
  coopMatLoad(fragment, tiles, first, LHS_PITCH * PIECES, LHS_ALONG_K != 0 ? ROW_MAJOR : COLUMN_MAJOR);
  return fragment;
}

Rhs load_rhs(int first) {
  Rhs fragment;
  coopMatLoad(fragment, tiles, first, RHS_PITCH * PIECES, RHS_ALONG_K != 0 ? COLUMN_MAJOR : ROW_MAJOR);
  return fragment;
}

Sums multiply_add(Lhs lhs, Rhs rhs, Sums sums) { return coopMatMulAdd(lhs, rhs, sums); }

void store_sums(Sums sums, int first) { coopMatStore(sums, tiles, first * PIECES, BAND_PITCH * PIECES, ROW_MAJOR); }

#include "kernels/gemm/shared_memory/shared_memory_mainloop.glsl"
