// The core of contract.glsl on the matrix units: a worker is a subgroup, with fp16 operands and fp32 sums.
#define Lhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_DEPTH, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_DEPTH, FRAGMENT_COLUMNS, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_COLUMNS, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

uint worker_index() { return gl_SubgroupID; }

Lhs staged_lhs(int first) {
  Lhs fragment;
  coopMatLoad(fragment, stage, first, LHS_PITCH, LHS_ALONG_DEPTH != 0 ? ROW_MAJOR : COLUMN_MAJOR);
  return fragment;
}

Rhs staged_rhs(int first) {
  Rhs fragment;
  coopMatLoad(fragment, stage, first, RHS_PITCH, RHS_ALONG_DEPTH != 0 ? COLUMN_MAJOR : ROW_MAJOR);
  return fragment;
}

#if DIRECT_RHS
POINTER(PackedFragment, readonly, uvec4, 16)

// The coordinates count fragments. Columns past the last are never stored, so any fragment will do for them.
Rhs packed_rhs(index_t batch, index_t column, index_t depth) {
  Rhs fragment = Rhs(0.0);
  if (depth < PACKED_DEPTH) {
    const index_t number = (batch * PACKED_COLUMNS + min(column, PACKED_COLUMNS - 1)) * PACKED_DEPTH + depth;
    const uint64_t address = PACKED_RHS + uint64_t(unsigned_index_t(number)) * (FRAGMENT_COLUMNS * FRAGMENT_DEPTH * 2);
    coopMatLoad(fragment, PackedFragment(address).at, 0, FRAGMENT_DEPTH / CHUNK, COLUMN_MAJOR);
  }
  return fragment;
}
#endif

Sums multiply_add(Lhs lhs, Rhs rhs, Sums sums) { return coopMatMulAdd(lhs, rhs, sums); }

void stage_sums(Sums sums, int first) { coopMatStore(sums, stage, first, BAND_PITCH, ROW_MAJOR); }
