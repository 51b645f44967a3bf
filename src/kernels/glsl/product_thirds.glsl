// One step of contract_registers.glsl in fp32: 16 of the depth, on units that multiply only bfloat16.
//
// Three bfloat16s hold a float's 24 bits exactly. Of their nine products, the three least together are under an ulp, so
// six are taken.
//
// The thirds of a tiny float would be flushed to 0, so every operand is first lifted by 2^24. A huge one then
// overflows, and an infinite one turns into NaN. Either way its sums are not finite, and those are taken again by
// multiply-adds.
const float LIFT = 16777216.0;

// In this form it is one instruction.
uint upper_halves(uvec2 words) {
  return packFloat2x16(f16vec2(unpackFloat2x16(words.x).y, unpackFloat2x16(words.y).y));
}

// Four floats as their thirds, the largest first, each in two pairs.
#define Ready uvec2[3]
Ready ready(uvec4 chunk) {
  precise vec4 rest = uintBitsToFloat(chunk) * LIFT;
  Ready thirds;
  UNROLL for (int n = 0; n < 3; ++n) {
    // Rounding the first halves the others, and leaves the dropped products without a bias.
    const uvec4 bits = floatBitsToUint(rest) + (n == 0 ? 0x8000u : 0u);
    thirds[n] = uvec2(upper_halves(bits.xy), upper_halves(bits.zw));
    rest -= uintBitsToFloat(bits & 0xffff0000u);
  }
  return thirds;
}

// A staged chunk has outgrown its 16 bytes. These lie by step and then by row, which needs no swapping.
shared uvec2 least_thirds[max(2 * SLAB_CHUNKS, 1)];
int least_at(Place place) {
  return place.slab * SLAB_CHUNKS + ((place.chunk >> 2) * TILE_ROWS + place.row) * 4 + (place.chunk & 3);
}

void put(Place place, Ready thirds) {
  stage[staged_at(place)] = uvec4(thirds[0], thirds[1]);
  least_thirds[least_at(place)] = thirds[2];
}

Ready get(Place place, int rows_down) {
  const uvec4 most = stage[staged_at(place) + rows_down * SLAB_WIDTH];
  return Ready(most.xy, most.zw, least_thirds[least_at(place) + rows_down * 4]);
}

void multiply_fragments(uvec4 columns[COLUMN_FRAGMENTS][4], Ready rows[2 * ROW_FRAGMENTS]) {
  Left left[2 * COLUMN_FRAGMENTS][3];
  UNROLL for (int j = 0; j < 2 * COLUMN_FRAGMENTS; ++j) {
    const Ready even = ready(columns[j / 2][j % 2 * 2]), odd = ready(columns[j / 2][j % 2 * 2 + 1]);
    UNROLL for (int n = 0; n < 3; ++n) left[j][n] = left_of(uvec4(even[n].x, odd[n].x, even[n].y, odd[n].y));
  }
  UNROLL for (int i = 0; i < ROW_FRAGMENTS; ++i) {
    Right right[3];
    UNROLL for (int n = 0; n < 3; ++n) right[n] = right_of(uvec4(rows[2 * i][n], rows[2 * i + 1][n]));
    UNROLL for (int j = 0; j < 2 * COLUMN_FRAGMENTS; ++j) {
      // The units truncate what they add. So they start from 0, with the least products, apart from the running sums.
      Sums part = NO_SUMS;
      multiply_add(left[j][2], right[0], part);
      multiply_add(left[j][0], right[2], part);
      multiply_add(left[j][1], right[1], part);
      multiply_add(left[j][1], right[0], part);
      multiply_add(left[j][0], right[1], part);
      multiply_add(left[j][0], right[0], part);
      add_to(sums[i][j], part);
    }
  }
}

// `column` counts vectors.
vec4 plain_sums(index_t row, index_t column) {
  vec4 total = vec4(0.0);
  [[dont_unroll]] for (index_t depth = 0; depth < DEPTH; ++depth) {
    float left[4], right[4];
    ${operands}
    UNROLL for (int lane = 0; lane < 4; ++lane) total[lane] = fma(left[lane], right[lane], total[lane]);
    if (is_nan(total.x) && is_nan(total.y) && is_nan(total.z) && is_nan(total.w)) break;
  }
  return total;
}

float magnitude_of(vec4 sums) { return abs(sums.x) + abs(sums.y) + abs(sums.z) + abs(sums.w); }

// Undoes the lift. If some sums were lost, it finishes all of the thread's own one by one, and returns true.
bool settle(inout vec4 own[OWN]) {
  float magnitude = 0.0;
  UNROLL for (int n = 0; n < OWN; ++n) {
    magnitude += magnitude_of(own[n]);
    own[n] *= 1.0 / (LIFT * LIFT);
  }
  if (is_finite(magnitude)) return false;

  [[dont_unroll]] for (int n = 0; n < OWN && n * DEPTH_WORKERS + worker_depth < VECTORS; ++n) {
    const int number = n * DEPTH_WORKERS + worker_depth;
    const index_t row = row_tile * TILE_ROWS + row_of(number);
    const index_t column =
        ((column_tile * COLUMN_WORKERS + worker_column) * COLUMN_FRAGMENTS + number % COLUMN_FRAGMENTS) * 8 + quad;
    vec4 sum = own[0];
    UNROLL for (int other = 1; other < OWN; ++other) sum = mix(sum, own[other], bvec4(other == n));
    if (!is_finite(magnitude_of(sum))) sum = plain_sums(row, column);
    ${finish}
  }
  return true;
}
