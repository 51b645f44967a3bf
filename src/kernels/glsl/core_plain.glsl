// The core of contract_staged.glsl for any device: a worker is a thread, and a fragment is 4 x 4 floats, a row to each vec4.
#define Lhs mat4
#define Rhs mat4
#define Sums mat4
#define NO_SUMS Sums(0.0)

uint worker_index() { return uint(thread_index()); }

mat4 staged_lines(int first, int pitch) {
  return mat4(uintBitsToFloat(stage[first]), uintBitsToFloat(stage[first + pitch]),
              uintBitsToFloat(stage[first + 2 * pitch]), uintBitsToFloat(stage[first + 3 * pitch]));
}

Lhs staged_lhs(int first) {
  const mat4 lines = staged_lines(first, LHS_PITCH);
  return LHS_ALONG_DEPTH != 0 ? lines : transpose(lines);
}

Rhs staged_rhs(int first) {
  const mat4 lines = staged_lines(first, RHS_PITCH);
  return RHS_ALONG_DEPTH != 0 ? transpose(lines) : lines;
}

Sums multiply_add(Lhs lhs, Rhs rhs, Sums sums) {
  UNROLL for (int depth = 0; depth < 4; ++depth) {
    UNROLL for (int row = 0; row < 4; ++row) sums[row] = fma(vec4(lhs[row][depth]), rhs[depth], sums[row]);
  }
  return sums;
}

void stage_sums(Sums sums, int first) {
  UNROLL for (int row = 0; row < 4; ++row) stage[first + row * BAND_PITCH] = floatBitsToUint(sums[row]);
}
