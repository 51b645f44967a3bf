// One step of contract_registers.glsl in fp16: 32 of the depth, which is two products.

// A chunk as the matrix units take it.
#define Ready uvec4
Ready ready(uvec4 chunk) { return chunk; }

void put(Place place, Ready chunk) { stage[staged_at(place)] = chunk; }
Ready get(Place place, int rows_down) { return stage[staged_at(place) + rows_down * SLAB_WIDTH]; }

void multiply_fragments(uvec4 columns[COLUMN_FRAGMENTS][4], Ready rows[2 * ROW_FRAGMENTS]) {
  UNROLL for (int h = 0; h < 2; ++h) {
    Left left[2 * COLUMN_FRAGMENTS];
    UNROLL for (int j = 0; j < 2 * COLUMN_FRAGMENTS; ++j) left[j] = left_of(columns[j / 2][j % 2 * 2 + h]);
    UNROLL for (int i = 0; i < ROW_FRAGMENTS; ++i) {
      const uvec4 upper = rows[2 * i], lower = rows[2 * i + 1];
      const Right right = right_of(h == 0 ? uvec4(upper.xy, lower.xy) : uvec4(upper.zw, lower.zw));
      UNROLL for (int j = 0; j < 2 * COLUMN_FRAGMENTS; ++j) multiply_add(left[j], right, sums[i][j]);
    }
  }
}
