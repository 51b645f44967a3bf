// The matrix units of a device whose fragments have the quad layout, with their operands as plain registers.
//
// A worker is 32 threads in 8 quads. Of a 16 x 16 matrix, thread t of quad q holds four pairs:
//
//   left operand and sums   [q][2t..]   [q + 8][2t..]   [q][2t + 8..]   [q + 8][2t + 8..]
//   right operand           [2t..][q]   [2t + 8..][q]   [2t..][q + 8]   [2t + 8..][q + 8]
//
// Vulkan leaves the layout to the driver, so the runtime probes for this one before it is used.
#define quad (thread_index() >> 2 & 7)
#define in_quad (thread_index() & 3)

#if USES_MATRICES
#define Fragment(type, use) coopmat<type, gl_ScopeSubgroup, 16, 16, use>

// The driver numbers the elements of the left operand and the sums with the middle pairs swapped.
int by_rows(int i) { return i & 1 | (i & 2) << 1 | (i & 4) >> 1; }

void multiply_add(uvec4 left, uvec4 right, inout float sums[8]) {
  Fragment(float16_t, gl_MatrixUseA) a;
  Fragment(float16_t, gl_MatrixUseB) b;
  Fragment(float, gl_MatrixUseAccumulator) c;
  UNROLL for (int i = 0; i < 8; ++i) {
    a[by_rows(i)] = unpackFloat2x16(left[i / 2])[i % 2];
    b[i] = unpackFloat2x16(right[i / 2])[i % 2];
    c[by_rows(i)] = sums[i];
  }
  c = coopMatMulAdd(a, b, c);
  UNROLL for (int i = 0; i < 8; ++i) sums[i] = c[by_rows(i)];
}

// Sets `right` to the operand whose 16 rows lie `pitch` apart in the uvec4 array `memory`.
#define LOAD_RIGHT(right, memory, first, pitch)                                                        \
  {                                                                                                    \
    Fragment(float16_t, gl_MatrixUseB) b;                                                              \
    coopMatLoad(b, memory, first, pitch, gl_CooperativeMatrixLayoutRowMajor);                          \
    UNROLL for (int i = 0; i < 4; ++i) right[i] = packFloat2x16(f16vec2(b[2 * i], b[2 * i + 1]));      \
  }

#else
// The same without matrix units, slowly, so that the kernels can be tested anywhere. The whole workgroup must call it.
shared uvec4 lefts[THREADS], rights[THREADS];

void multiply_add(uvec4 left, uvec4 right, inout float sums[8]) {
  barrier();
  lefts[thread_index()] = left;
  rights[thread_index()] = right;
  barrier();
  const int worker = thread_index() & ~31;
  [[dont_unroll]] for (int t = 0; t < 4; ++t) {
    const uvec4 a = lefts[worker + 4 * quad + t];
    UNROLL for (int i = 0; i < 8; ++i) {
      const uvec4 b = rights[worker + 4 * (2 * in_quad + i % 2) + t];
      sums[i] += dot(unpack_halves(i / 2 % 2 == 0 ? a.xz : a.yw), unpack_halves(i < 4 ? b.xy : b.zw));
    }
  }
}

#define HALF_AT(memory, chunk) (memory[chunk][quad / 2] >> quad % 2 * 16 & 0xffffu)
#define LOAD_RIGHT(right, memory, first, pitch)                                  \
  UNROLL for (int i = 0; i < 4; ++i) {                                           \
    const int chunk = first + (2 * in_quad + i % 2 * 8) * pitch + i / 2;         \
    right[i] = HALF_AT(memory, chunk) | HALF_AT(memory, chunk + pitch) << 16;    \
  }
#endif
