// mma.glsl for matrix units whose own layout is unknown, or does not suit the kernel. The kernel then works in a layout
// of its choice, in which a lane has neighbouring columns of one row. Each conversion passes through a few lines of shared
// memory that belong to the subgroup. A right operand can only be loaded.
const int LEFT_PITCH = MMA_K / 8 | 1, SUM_PITCH = MMA_N / 4 | 1;  // In chunks, and odd against bank conflicts.
const int STAGING_CHUNKS = MMA_M * max(LEFT_PITCH, SUM_PITCH);
shared uvec4 staging[THREADS / LANES * STAGING_CHUNKS];
shared float row_values[THREADS / LANES * MMA_M];

#define own_staging (int(own_subgroup) * STAGING_CHUNKS)

Left left_of(uint words[LEFT_WORDS]) {
  const int first = own_staging + LEFT_M_LANE * LEFT_PITCH + LEFT_K_LANE * (LEFT_WORDS / 4);
  UNROLL for (int w = 0; w < LEFT_WORDS; w += 4) {
    staging[first + w / 4] = uvec4(words[w], words[w + 1], words[w + 2], words[w + 3]);
  }
  sync_lanes();
  Left left;
  coopMatLoad(left, staging, own_staging, LEFT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
  sync_lanes();
  return left;
}

// The matrix whose every row is filled with the value that its lanes have. With a pitch of 0, all columns are one.
Sums rows_filled_with(float value) {
  const int first = int(own_subgroup) * MMA_M;
  if (SUM_N_LANE == 0) row_values[first + SUM_M_LANE] = value;
  sync_lanes();
  Sums sums;
  coopMatLoad(sums, row_values, first, 0, gl_CooperativeMatrixLayoutColumnMajor);
  sync_lanes();
  return sums;
}

float[SUM_ELEMENTS] elements_of(Sums sums) {
  coopMatStore(sums, staging, own_staging, SUM_PITCH, gl_CooperativeMatrixLayoutRowMajor);
  sync_lanes();
  const int first = own_staging + SUM_M_LANE * SUM_PITCH + SUM_N_LANE * (SUM_COLUMNS / 4);
  float elements[SUM_ELEMENTS];
  UNROLL for (int i = 0; i < SUM_ELEMENTS; i += 4) {
    const vec4 four = uintBitsToFloat(staging[first + i / 4]);
    UNROLL for (int c = 0; c < 4; ++c) elements[i + c] = four[c];
  }
  sync_lanes();
  return elements;
}
