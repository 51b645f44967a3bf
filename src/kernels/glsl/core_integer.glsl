// The core of contract_staged.glsl for exact sums: core_plain.glsl, with 4 x 4 integers in place of a mat4.
struct Fragment {
  ivec4 rows[4];
};
#define Lhs Fragment
#define Rhs Fragment
#define Sums Fragment
#define NO_SUMS Fragment(ivec4[4](ivec4(0), ivec4(0), ivec4(0), ivec4(0)))

uint worker_index() { return uint(thread_index()); }

Fragment staged_lines(int first, int pitch, bool transposed) {
  Fragment fragment;
  UNROLL for (int line = 0; line < 4; ++line) {
    const ivec4 chunk = ivec4(stage[first + line * pitch]);
    UNROLL for (int i = 0; i < 4; ++i) fragment.rows[transposed ? i : line][transposed ? line : i] = chunk[i];
  }
  return fragment;
}

Lhs staged_lhs(int first) { return staged_lines(first, LHS_PITCH, LHS_ALONG_DEPTH == 0); }
Rhs staged_rhs(int first) { return staged_lines(first, RHS_PITCH, RHS_ALONG_DEPTH != 0); }

// With WORDS each integer holds four signed bytes, neighbours along the depth.
int product(int a, int b) {
#if !WORDS
  return a * b;
#elif USES_BYTE_DOTS
  return dotPacked4x8EXT(a, b);
#else
  const ivec4 shifts = ivec4(24, 16, 8, 0);
  const ivec4 products = (ivec4(a) << shifts >> 24) * (ivec4(b) << shifts >> 24);
  return products.x + products.y + products.z + products.w;
#endif
}

Sums multiply_add(Lhs lhs, Rhs rhs, Sums sums) {
  UNROLL for (int depth = 0; depth < 4; ++depth) {
    UNROLL for (int i = 0; i < 16; ++i) sums.rows[i / 4][i % 4] += product(lhs.rows[i / 4][depth], rhs.rows[depth][i % 4]);
  }
  return sums;
}

void stage_sums(Sums sums, int first) {
  UNROLL for (int row = 0; row < 4; ++row) stage[first + row * BAND_PITCH] = uvec4(sums.rows[row]);
}
