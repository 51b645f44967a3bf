// GEMM of integers, for any device: simt_float.glsl with 4 x 4 integers in place of a mat4.
#include "kernels/gemm/shared_memory/simt.glsl"

#pragma parameter bool INT8_WORDS

struct Fragment {
  ivec4 rows[4];
};
#define Lhs Fragment
#define Rhs Fragment
#define Sums Fragment
#define NO_SUMS Fragment(ivec4[4](ivec4(0), ivec4(0), ivec4(0), ivec4(0)))

Fragment load_lines(int first, int pitch, bool transposed) {
  Fragment fragment;
  UNROLL for (int line = 0; line < 4; ++line) {
    const ivec4 chunk = ivec4(tiles[first + line * pitch]);
    UNROLL for (int i = 0; i < 4; ++i) fragment.rows[transposed ? i : line][transposed ? line : i] = chunk[i];
  }
  return fragment;
}

Lhs load_lhs(int first) { return load_lines(first, LHS_PITCH, LHS_ALONG_K == 0); }
Rhs load_rhs(int first) { return load_lines(first, RHS_PITCH, RHS_ALONG_K != 0); }

// With INT8_WORDS each integer holds four signed bytes, neighbours along K.
int product(int a, int b) {
#if !INT8_WORDS
  return a * b;
#elif USES_INT8_DOT_PRODUCT
  return dotPacked4x8EXT(a, b);
#else
  const ivec4 shifts = ivec4(24, 16, 8, 0);
  const ivec4 products = (ivec4(a) << shifts >> 24) * (ivec4(b) << shifts >> 24);
  return products.x + products.y + products.z + products.w;
#endif
}

Sums multiply_add(Lhs lhs, Rhs rhs, Sums sums) {
  UNROLL for (int k = 0; k < 4; ++k) {
    UNROLL for (int i = 0; i < 16; ++i) sums.rows[i / 4][i % 4] += product(lhs.rows[i / 4][k], rhs.rows[k][i % 4]);
  }
  return sums;
}

void store_sums(Sums sums, int first) {
  UNROLL for (int row = 0; row < 4; ++row) tiles[first + row * BAND_PITCH] = uvec4(sums.rows[row]);
}

#include "kernels/gemm/shared_memory/shared_memory_mainloop.glsl"
