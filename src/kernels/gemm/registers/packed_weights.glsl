// Loads a lane's part of one fragment of a packed weight, in the order that fragment_order.h gives.
//
// `Packed` is that part as it is loaded, and `operands_of` decodes it to four chunks. In fp16 those are left operands,
// first by their place along the panel and then along K. In fp32 each is of one column.
#include "kernels/gemm/registers/fragment_order.glsl"

#pragma parameter text WEIGHT_LANE              // Which of the PANEL lanes with different weights this is.
#pragma parameter text WEIGHT_COLUMN, WEIGHT_K  // Where its first one lies in the fragment.

const int WEIGHT_COLUMNS = LEFT_ROWS * WIDTH;  // Of one lane.

#if CODE_BITS == 0
struct Packed {
  uvec4 operands[4];
};

Packed fetch_packed(index_t panel, index_t step) {
  PackedVectors fragment =
      POINTER_TO(PackedVectors, PACKED, (panel * K_STEPS + step) * (4 * PANEL) + WEIGHT_LANE, 16);
  Packed packed;
  UNROLL for (int part = 0; part < 4; ++part) packed.operands[part] = fragment.at[PANEL * part];
  return packed;
}

uvec4[4] operands_of(Packed packed) { return packed.operands; }

#else
// A word has codes of one column, and a lane's columns take turns. Scales and zero points are ordered by panel, then by
// block along K, then by column. A lane loads those of four columns, of which it may have only some.
const int CODE_VECTORS = CODE_BITS / 4;
#if HALF_SCALES
#define Scales uvec2
#else
#define Scales vec4
#endif
POINTER(PackedScales, readonly, Scales, 8)
POINTER(PackedZeroPoints, readonly, uint, 4)

struct Packed {
  uvec4 codes[CODE_VECTORS];
  Scales scales;
  uint zero_points;
};

Packed fetch_packed(index_t panel, index_t step) {
  PackedVectors fragment =
      POINTER_TO(PackedVectors, PACKED, (panel * K_STEPS + step) * (PANEL * CODE_VECTORS) + WEIGHT_LANE, 16);
  const index_t columns = (panel * BLOCKS + quotient(step * 32 + WEIGHT_K, BLOCK)) * (PANEL / 4) + (WEIGHT_COLUMN >> 2);
  Packed packed;
  UNROLL for (int part = 0; part < CODE_VECTORS; ++part) packed.codes[part] = fragment.at[PANEL * part];
  packed.scales = POINTER_TO(PackedScales, SCALES, columns, HALF_SCALES != 0 ? 8 : 16).at[0];
#ifdef ZERO_POINTS
  packed.zero_points = POINTER_TO(PackedZeroPoints, ZERO_POINTS, columns, 4).at[0];
#else
  packed.zero_points = ZERO_POINT * 0x01010101u;
#endif
  return packed;
}

// Pair `pair` of a word's codes, less their zero point. Codes in the upper half of a byte are left there, where they
// count 16 each. The multiply-add that takes off the zero point then makes up for that, which saves a shift.
f16vec2 centred_pair(uint word, int pair, f16vec2 zero_point_above_1024) {
  const int place = pair * CODE_BITS % 8;
  const uint mask = ((1u << CODE_BITS) - 1) * 0x10001u << place;
  const f16vec2 codes = above_1024(word >> pair * CODE_BITS - place & mask);
  precise f16vec2 centred = place == 0 ? codes - zero_point_above_1024
                                       : fma(codes, f16vec2(1.0 / 16), f16vec2(960.0) - zero_point_above_1024);
  return centred;
}

uvec4[4] operands_of(Packed packed) {
  const int WORD_PAIRS = 16 / CODE_BITS;
  uvec4 halves[4];
  UNROLL for (int column = 0; column < WEIGHT_COLUMNS; ++column) {
    const int of_four = WEIGHT_COLUMNS == 4 ? column : (WEIGHT_COLUMN & 3) + column;
    const f16vec2 zero_point = above_1024(bitfieldExtract(packed.zero_points, 8 * of_four, 8) * 0x10001u);
    UNROLL for (int pair = 0; pair < 16 / WEIGHT_COLUMNS; ++pair) {
      const uint word = WORD_OF(packed.codes, pair / WORD_PAIRS * WEIGHT_COLUMNS + column);
      const f16vec2 centred = centred_pair(word, pair % WORD_PAIRS, zero_point);
#if HALF_SCALES
      const uint scaled = packFloat2x16(centred * unpackFloat2x16(packed.scales[of_four >> 1])[of_four & 1]);
#else
      const uint scaled = pack_halves(vec2(centred) * packed.scales[of_four]);
#endif
      WORD_OF(halves, column / LEFT_ROWS * DEPTH * LEFT_WORDS + pair * LEFT_ROWS + column % LEFT_ROWS) = scaled;
    }
  }
  return halves;
}
#endif
