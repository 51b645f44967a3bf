// GEMM of halves without matrix units, with every sum in fp32. Halves stay halves in shared memory, so a fragment is
// 8 deep, with a chunk for each row or column. Each word of a chunk is a pair of neighbours along K.
#include "kernels/gemm/shared_memory/simt.glsl"

#pragma parameter bool DOT_PRODUCT

struct Halves {
  uvec4 lines[4];
};
#define Lhs Halves
#define Rhs Halves

Halves load_lines(int first, int pitch) {
  return Halves(uvec4[4](tiles[first], tiles[first + pitch], tiles[first + 2 * pitch], tiles[first + 3 * pitch]));
}

Lhs load_lhs(int first) { return load_lines(first, LHS_PITCH); }
Rhs load_rhs(int first) { return load_lines(first, RHS_PITCH); }

#if DOT_PRODUCT
// OpFDot2MixAcc32VALVE
spirv_instruction(extensions = ["SPV_VALVE_mixed_float_dot_product"], capabilities = [6912], id = 6916)
float mixed_dot_product(f16vec2 a, f16vec2 b, float sum);

float add_products(uint a, uint b, float sum) { return mixed_dot_product(unpackFloat2x16(a), unpackFloat2x16(b), sum); }
#else
float add_products(uint a, uint b, float sum) {
  const vec4 pairs = unpack_halves(uvec2(a, b));
  return fma(pairs.y, pairs.w, fma(pairs.x, pairs.z, sum));
}
#endif

Sums multiply_add(Lhs lhs, Rhs rhs, Sums sums) {
  UNROLL for (int pair = 0; pair < 4; ++pair) {
    UNROLL for (int i = 0; i < 16; ++i) {
      sums[i / 4][i % 4] = add_products(lhs.lines[i / 4][pair], rhs.lines[i % 4][pair], sums[i / 4][i % 4]);
    }
  }
  return sums;
}

#include "kernels/gemm/shared_memory/shared_memory_mainloop.glsl"
