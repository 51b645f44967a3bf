// fp32 GEMM in registers, on matrix units that multiply only bfloat16: bf16x3, as in Henry, Tang and Heinecke,
// "Leveraging the bfloat16 Artificial Intelligence Datatype For Higher-Precision Computations" (2019).
//
// A float's 24 bits are exactly the sum of three bfloat16s: its high, middle and low parts. Of the nine products of two
// floats' parts, the three smallest together are under an ulp, so six are taken. A K step is 16 floats.
//
// The parts of a tiny float would be flushed to 0, so every operand is first multiplied by 2^24. A huge one then
// overflows, and an infinite one turns into NaN. Either way its sums are not finite, and those are computed again by
// plain multiply-adds.
#define Ready uvec2[3]
#include "kernels/gemm/registers/mma_subtile.glsl"

#pragma parameter int LOW_PARTS  // How many chunks' low parts shared memory holds.

const float SCALE = 16777216.0;

// The upper 16 bits of two words. In this form it compiles to one byte permutation.
uint upper_halves(uvec2 words) {
  return packFloat2x16(f16vec2(unpackFloat2x16(words.x).y, unpackFloat2x16(words.y).y));
}

// The high, middle and low parts of four floats, each as two pairs of bfloat16s.
Ready ready(uvec4 chunk) {
  precise vec4 rest = uintBitsToFloat(chunk) * SCALE;
  Ready parts;
  UNROLL for (int n = 0; n < 3; ++n) {
    // The high part is rounded, not truncated. That halves the other two, and leaves the dropped products unbiased.
    const uvec4 bits = floatBitsToUint(rest) + (n == 0 ? 0x8000u : 0u);
    parts[n] = uvec2(upper_halves(bits.xy), upper_halves(bits.zw));
    rest -= uintBitsToFloat(bits & 0xffff0000u);
  }
  return parts;
}

// A converted chunk takes 24 bytes, so its low parts lie apart. Ordered by K step and then by row, they need no
// swizzle.
shared uvec2 low_parts[LOW_PARTS];
int low_part_at(Place place) {
  return place.half_of_buffer * BUFFER_CHUNKS + ((place.chunk >> 2) * TILE_M + place.row) * 4 + (place.chunk & 3);
}

void put(Place place, Ready parts) {
  tiles[swizzled(place)] = uvec4(parts[0], parts[1]);
  low_parts[low_part_at(place)] = parts[2];
}

Ready get(Place place, int rows_down) {
  const uvec4 high_and_middle = tiles[swizzled(place) + rows_down * LHS_PITCH];
  return Ready(high_and_middle.xy, high_and_middle.zw, low_parts[low_part_at(place) + rows_down * 4]);
}

// A K step is one instruction deep, and so one slab.
void multiply_slab(uvec4 columns[FRAGMENTS_N][4], Ready rows[OWN_ROWS * SLAB_CHUNKS], int slab) {
  Left left[WIDTH * FRAGMENTS_N][3];
  UNROLL for (int j = 0; j < WIDTH * FRAGMENTS_N; ++j) {
    const int CHUNKS = LEFT_ROWS * LANE_CHUNKS;
    Ready parts[CHUNKS];
    UNROLL for (int c = 0; c < CHUNKS; ++c) parts[c] = ready(columns[j / WIDTH][j % WIDTH * CHUNKS + c]);
    UNROLL for (int n = 0; n < 3; ++n) {
      uint words[LEFT_WORDS];
      UNROLL for (int w = 0; w < LEFT_WORDS; ++w) {
        words[w] = parts[w % LEFT_ROWS * LANE_CHUNKS + w / (2 * LEFT_ROWS)][n][w / LEFT_ROWS % 2];
      }
      left[j][n] = left_of(words);
    }
  }
  UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
    Right right[3];
    UNROLL for (int n = 0; n < 3; ++n) {
      uint words[RIGHT_WORDS];
      UNROLL for (int w = 0; w < RIGHT_WORDS; ++w) words[w] = rows[(i * RIGHT_WORDS + w) / 2][n][w % 2];
      right[n] = right_of(words);
    }
    UNROLL for (int j = 0; j < WIDTH * FRAGMENTS_N; ++j) {
      // The matrix units truncate as they add. So each step's products are summed on their own, the smallest first,
      // and only then added to the running sums with proper rounding.
      Sums part = no_sums();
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

// Four neighbouring sums in plain fp32. `column` counts vectors.
vec4 sums_by_fma(index_t row, index_t column) {
  vec4 total = vec4(0.0);
  [[dont_unroll]] for (index_t k = 0; k < K; ++k) {
    float left[4], right[4];
    ${operands}
    UNROLL for (int c = 0; c < 4; ++c) total[c] = fma(left[c], right[c], total[c]);
    if (is_nan(total.x) && is_nan(total.y) && is_nan(total.z) && is_nan(total.w)) break;
  }
  return total;
}

float magnitude_of(vec4 sums) { return abs(sums.x) + abs(sums.y) + abs(sums.z) + abs(sums.w); }

// Undoes the scaling. If some sum is not finite, it stores all of the thread's vectors itself, and returns true.
#define MAY_LOSE_SUMS
bool recompute_lost_sums(inout vec4 own[OWN_VECTORS]) {
  float magnitude = 0.0;
  UNROLL for (int n = 0; n < OWN_VECTORS; ++n) {
    magnitude += magnitude_of(own[n]);
    own[n] *= 1.0 / (SCALE * SCALE);
  }
  if (is_finite(magnitude)) return false;

  [[dont_unroll]] for (int n = 0; n < OWN_VECTORS && n * SUBTILES_K + subtile_k < VECTORS; ++n) {
    const int number = n * SUBTILES_K + subtile_k;
    const index_t row = tile_m * TILE_M + row_of(number);
    const index_t column = tile_n * (SUBTILES_N * FRAGMENTS_N * PANEL / 4) + column_of(number);
    vec4 sum = own[0];
    UNROLL for (int other = 1; other < OWN_VECTORS; ++other) sum = mix(sum, own[other], bvec4(other == n));
    if (!is_finite(magnitude_of(sum))) sum = sums_by_fma(row, column);
    ${finish_one}
  }
  return true;
}

#include "kernels/gemm/registers/register_mainloop.glsl"
