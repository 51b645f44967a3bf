// Loads and decodes one column of a fragment of a packed weight, for mma_opaque.glsl. Each lane has one.
//
// `Packed` is that column as it is loaded, and `chunk_of` gives eight of its halves that are neighbours along K.
#include "kernels/gemm/registers/fragments.glsl"

#if CODE_BITS == 0
struct Packed {
  uvec4 chunks[STEP_CHUNKS];
};

Packed fetch_packed(index_t panel, index_t step) {
  const index_t first = ((batch * PANELS + panel) * K_STEPS + step) * (STEP_CHUNKS * PANEL) + own_lane;
  Packed packed;
  UNROLL for (int c = 0; c < STEP_CHUNKS; ++c) packed.chunks[c] = POINTER_TO(PackedVectors, PACKED, first, 16).at[c * PANEL];
  return packed;
}

uvec4 chunk_of(Packed packed, int chunk) { return packed.chunks[chunk]; }

#else
// The codes lie as gemv_code_layout has them, in panels of their own width.
const int CODE_PANEL = 32, CODE_VECTORS = CODE_BITS / 4;
POINTER(PackedWords, readonly, uint, 4)

struct Packed {
  uvec4 codes[CODE_VECTORS];
  uint scale, zero_point;  // The words that hold them.
};

Packed fetch_packed(index_t panel, index_t step) {
  const index_t code_panel =
      batch * quotient(PANELS * PANEL + CODE_PANEL - 1, CODE_PANEL) + quotient(panel * PANEL, CODE_PANEL);
  const int column = int(modulo(panel * PANEL, CODE_PANEL)) + own_lane;
  const index_t first = (code_panel * K_STEPS + step) * (CODE_VECTORS * CODE_PANEL) + (column & 3) * 8 + (column >> 2);
  const index_t place = (code_panel * BLOCKS + quotient(step * STEP_CHUNKS * CHUNK, BLOCK)) * CODE_PANEL + column;
  Packed packed;
  UNROLL for (int c = 0; c < CODE_VECTORS; ++c) {
    packed.codes[c] = POINTER_TO(PackedVectors, PACKED, first, 16).at[c * CODE_PANEL];
  }
  packed.scale = POINTER_TO(PackedWords, SCALES, place >> HALF_SCALES, 4).at[0];
#ifdef ZERO_POINTS
  packed.zero_point = POINTER_TO(PackedWords, ZERO_POINTS, place >> 2, 4).at[0];
#else
  packed.zero_point = ZERO_POINT * 0x01010101u;
#endif
  return packed;
}

// Two neighbours along K, as halves.
uint pair_of(Packed packed, int pair) {
  const int WORD_PAIRS = 16 / CODE_BITS, word = pair / WORD_PAIRS;
  const uint both = bitfieldExtract(packed.codes[word / 4][word % 4], pair % WORD_PAIRS * 2 * CODE_BITS, 2 * CODE_BITS);
  const uint apart = (both | both << 16 - CODE_BITS) & ((1u << CODE_BITS) - 1) * 0x10001u;
  const uint zero_point = bitfieldExtract(packed.zero_point, 8 * (own_lane & 3), 8);
  precise f16vec2 centred = above_1024(apart) - above_1024(zero_point * 0x10001u);
#if HALF_SCALES
  return packFloat2x16(centred * unpackFloat2x16(packed.scale >> 16 * (own_lane & 1)).x);
#else
  return pack_halves(vec2(centred) * uintBitsToFloat(packed.scale));
#endif
}

uvec4 chunk_of(Packed packed, int chunk) {
  uvec4 halves;
  UNROLL for (int i = 0; i < 4; ++i) halves[i] = pair_of(packed, 4 * chunk + i);
  return halves;
}
#endif
