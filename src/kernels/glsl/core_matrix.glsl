// The core of contract_staged.glsl on the matrix units: a worker is a subgroup. Operands are halves, or words of four
// int8s.
#if WORDS
#define Lhs coopmat<int8_t, gl_ScopeSubgroup, FRAGMENT_ROWS, (4 * FRAGMENT_DEPTH), gl_MatrixUseA>
#define Rhs coopmat<int8_t, gl_ScopeSubgroup, (4 * FRAGMENT_DEPTH), FRAGMENT_COLUMNS, gl_MatrixUseB>
#else
#define Lhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_DEPTH, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_DEPTH, FRAGMENT_COLUMNS, gl_MatrixUseB>
#endif
#define Sums coopmat<Sum, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_COLUMNS, gl_MatrixUseAccumulator>
#define NO_SUMS Sums(Sum(0))
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

uint worker_index() { return gl_SubgroupID; }

Lhs staged_lhs(int first) {
  Lhs fragment;
  coopMatLoad(fragment, stage, first, LHS_PITCH * PIECES, LHS_ALONG_DEPTH != 0 ? ROW_MAJOR : COLUMN_MAJOR);
  return fragment;
}

Rhs staged_rhs(int first) {
  Rhs fragment;
  coopMatLoad(fragment, stage, first, RHS_PITCH * PIECES, RHS_ALONG_DEPTH != 0 ? COLUMN_MAJOR : ROW_MAJOR);
  return fragment;
}

Sums multiply_add(Lhs lhs, Rhs rhs, Sums sums) { return coopMatMulAdd(lhs, rhs, sums); }

void stage_sums(Sums sums, int first) { coopMatStore(sums, stage, first * PIECES, BAND_PITCH * PIECES, ROW_MAJOR); }
