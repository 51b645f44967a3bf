// Loads a thread's part of one fragment of a packed weight: 4 columns by 16 bytes of K. A panel is 32 columns. The
// order in memory is the one that packed_layout and quantized_layout give, in mma.cc and bf16x3.cc.
//
// `Packed` is that part as it is loaded, and `operands_of` decodes it. In fp16 it gives four left operands: first by
// which pair of the columns, then by which half of the K step. In fp32 it gives the four columns.
#include "kernels/codegen/mma.glsl"
#include "kernels/gemm/registers/register_tiles.glsl"

#pragma parameter int CODE_BITS  // 4 or 8 if the weight is quantised, and otherwise 0.
// These are for a quantised weight. Without ZERO_POINTS, all blocks have the same ZERO_POINT.
#pragma parameter optional address SCALES, ZERO_POINTS
#pragma parameter optional size BLOCKS
#pragma parameter optional int BLOCK, ZERO_POINT
#pragma parameter optional bool HALF_SCALES

#if CODE_BITS == 0
struct Packed {
  uvec4 operands[4];
};

Packed fetch_packed(index_t panel, index_t step) {
  PackedVectors fragment =
      POINTER_TO(PackedVectors, PACKED, (panel * K_STEPS + step) * 128 + (thread_index() & 31), 16);
  Packed packed;
  UNROLL for (int part = 0; part < 4; ++part) packed.operands[part] = fragment.at[32 * part];
  return packed;
}

uvec4[4] operands_of(Packed packed) { return packed.operands; }

#else
// Each column has one word of 4-bit codes, or two of 8-bit ones. Scales and zero points are ordered by panel, then by
// block along K, then by column.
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
      POINTER_TO(PackedVectors, PACKED, (panel * K_STEPS + step) * (32 * CODE_VECTORS) + (thread_index() & 31), 16);
  const index_t columns = (panel * BLOCKS + quotient(step * 32 + in_quad * 8, BLOCK)) * 8 + quad;
  Packed packed;
  UNROLL for (int part = 0; part < CODE_VECTORS; ++part) packed.codes[part] = fragment.at[32 * part];
  packed.scales = POINTER_TO(PackedScales, SCALES, columns, HALF_SCALES != 0 ? 8 : 16).at[0];
#ifdef ZERO_POINTS
  packed.zero_points = POINTER_TO(PackedZeroPoints, ZERO_POINTS, columns, 4).at[0];
#else
  packed.zero_points = ZERO_POINT * 0x01010101u;
#endif
  return packed;
}

// 1024 plus each of two codes, with no conversion instruction: from 1024 to 2048, the last bit of a half counts 1.
f16vec2 above_1024(uint codes) { return unpackFloat2x16(codes | 0x64006400u); }

uvec4[4] operands_of(Packed packed) {
  const uint MASK = ((1u << CODE_BITS) - 1) * 0x10001u;
  const int WORD_PAIRS = 16 / CODE_BITS;
  uvec4 halves[4];
  UNROLL for (int column = 0; column < 4; ++column) {
    const f16vec2 zero_point = above_1024(bitfieldExtract(packed.zero_points, 8 * column, 8) * 0x10001u);
    UNROLL for (int pair = 0; pair < 4; ++pair) {
      const uint word = packed.codes[pair / WORD_PAIRS][column];
      precise f16vec2 centred = above_1024(word >> pair % WORD_PAIRS * CODE_BITS & MASK) - zero_point;
#if HALF_SCALES
      const uint scaled = packFloat2x16(centred * unpackFloat2x16(packed.scales[column / 2])[column % 2]);
#else
      const uint scaled = pack_halves(vec2(centred) * packed.scales[column]);
#endif
      halves[column / 2 * 2 + pair / 2][pair % 2 * 2 + column % 2] = scaled;
    }
  }
  return halves;
}
#endif
