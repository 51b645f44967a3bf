// GEMV with a quantised weight, in the order that gemv_code_layout gives. A step is a chunk of codes of each column.
// Their scale multiplies their sum, so a code costs a mask and a subtraction, and a multiply-add for each row.
#pragma parameter int CODE_BITS
#pragma parameter address CODES, SCALES
#pragma parameter bool HALF_SCALES
#pragma parameter int BLOCK  // Codes along K that share a scale and a zero point.
// Without ZERO_POINTS, all blocks have the same ZERO_POINT.
#pragma parameter optional address ZERO_POINTS
#pragma parameter int ZERO_POINT

const uint K_LANES = 1;
#include "kernels/gemm/gemv/gemv.glsl"

const int WORD_CODES = 32 / CODE_BITS, STEP_CODES = 4 * WORD_CODES;
const int BLOCKS = (STEPS * STEP_CODES + BLOCK - 1) / BLOCK;
const int PART_RUNS = min(BLOCK, STEP_CODES) / RUN;  // The part of a step that has one scale.
const int PANEL_QUADS = 8;

POINTER(Chunks, readonly, uvec4, 16)
POINTER(WordPairs, readonly, uvec2, 8)
POINTER(Words, readonly, uint, 4)
#define FROM(Pointer, address, index, bytes) Pointer(address + uint64_t(unsigned_index_t(index)) * bytes).at

// `place` counts quads.
vec4 scales_at(index_t place) {
#if HALF_SCALES
  return unpack_halves(FROM(WordPairs, SCALES, place, 8)[0]);
#else
  return uintBitsToFloat(FROM(Chunks, SCALES, place, 16)[0]);
#endif
}

vec4 zero_points_at(index_t place) {
#ifdef ZERO_POINTS
  return vec4(uvec4(FROM(Words, ZERO_POINTS, place, 4)[0]) >> uvec4(0, 8, 16, 24) & 255u);
#else
  return vec4(ZERO_POINT);
#endif
}

// Code `i` of each word, less its zero point. Conversions are slow on many GPUs. So the code is left where it is, as
// part of the mantissa of a float whose exponent makes its lowest bit count 1.
vec4 decoded(uvec4 words, int i, vec4 zero_points) {
  const int place = i * CODE_BITS % 16;
  const uint exponent = uint(150 - place) << 23;
  const uvec4 codes = (words >> (i * CODE_BITS - place)) & (((1u << CODE_BITS) - 1) << place);
  precise vec4 centred = uintBitsToFloat(codes | exponent) - (uintBitsToFloat(exponent) + zero_points);
  return centred;
}

void multiply_step(index_t quad, index_t step) {
  const index_t panel = batch * ((ALL_QUADS + PANEL_QUADS - 1) / PANEL_QUADS) + quotient(quad, PANEL_QUADS);
  const index_t in_panel = modulo(quad, PANEL_QUADS);
  const index_t first = (panel * STEPS + step) * (4 * PANEL_QUADS) + in_panel;
  uvec4 chunks[4];
  UNROLL for (int c = 0; c < 4; ++c) chunks[c] = FROM(Chunks, CODES, first, 16)[c * PANEL_QUADS];

  vec4 scales, zero_points, unscaled[ROWS];
  UNROLL for (int run = 0; run < STEP_CODES / RUN; ++run) {
    if (run % PART_RUNS == 0) {
      const index_t place = (panel * BLOCKS + quotient(step * STEP_CODES + run * RUN, BLOCK)) * PANEL_QUADS + in_panel;
      scales = scales_at(place);
      zero_points = zero_points_at(place);
      UNROLL for (int row = 0; row < ROWS; ++row) unscaled[row] = vec4(0.0);
    }
    float lhs[ROWS][RUN];
    UNROLL for (int row = 0; row < ROWS; ++row) lhs[row] = fetch_lhs(row, step * (STEP_CODES / RUN) + run);
    UNROLL for (int i = 0; i < RUN; ++i) {
      const int word = (run * RUN + i) / WORD_CODES;
      const uvec4 words = uvec4(chunks[0][word], chunks[1][word], chunks[2][word], chunks[3][word]);
      const vec4 weights = decoded(words, i % WORD_CODES, zero_points);
      UNROLL for (int row = 0; row < ROWS; ++row) unscaled[row] = fma(vec4(lhs[row][i]), weights, unscaled[row]);
    }
    if ((run + 1) % PART_RUNS == 0) {
      UNROLL for (int row = 0; row < ROWS; ++row) sums[row] = fma(unscaled[row], scales, sums[row]);
    }
  }
}
