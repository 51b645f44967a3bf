// The matrix units of a device with the MMA layout, with their operands as plain registers. The layout is that of
// mma.sync.m16n8k16 in NVIDIA's PTX manual ("Matrix Fragments for mma.m16n8k16"), twice over along N.
//
// A subgroup is 32 lanes, in 8 quads of 4. Of a 16 x 16 matrix, lane t of quad q holds four pairs of elements:
//
//   left operand and sums   [q][2t..]   [q + 8][2t..]   [q][2t + 8..]   [q + 8][2t + 8..]
//   right operand           [2t..][q]   [2t + 8..][q]   [2t..][q + 8]   [2t + 8..][q + 8]
//
// Vulkan leaves the layout to the driver, so vulkan/query/mma_probe.glsl checks for this one before it is used.
#define quad (thread_index() >> 2 & 7)
#define in_quad (thread_index() & 3)

#if USES_MATRICES
#if USES_BFLOAT16
#define Operand bfloat16_t
#define unpack_operands(pair) uintBitsToBFloat16EXT(unpack16(pair))
#else
#define Operand float16_t
#define unpack_operands unpackFloat2x16
#endif
#define Left coopmat<Operand, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA>
#define Right coopmat<Operand, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>

// The driver numbers the elements of the left operand and the sums with the middle pairs swapped.
int by_rows(int i) { return i & 1 | (i & 2) << 1 | (i & 4) >> 1; }

Left left_of(uvec4 pairs) {
  Left left;
  UNROLL for (int i = 0; i < 8; ++i) left[by_rows(i)] = unpack_operands(pairs[i / 2])[i % 2];
  return left;
}

Right right_of(uvec4 pairs) {
  Right right;
  UNROLL for (int i = 0; i < 8; ++i) right[i] = unpack_operands(pairs[i / 2])[i % 2];
  return right;
}

void multiply_add(Left left, Right right, inout Sums sums) { sums = coopMatMulAdd(left, right, sums); }
void add_to(inout Sums sums, Sums more) { sums += more; }

// Sets `right` to the operand whose 16 rows lie `pitch` apart in the uvec4 array `memory`.
#define LOAD_RIGHT(right, memory, first, pitch) \
  coopMatLoad(right, memory, first, pitch, gl_CooperativeMatrixLayoutRowMajor);

#else
// The same without matrix units, slowly, so that the kernels can be tested anywhere. The whole workgroup must call it.
#define Left uvec4
#define Right uvec4
#define Sums float[8]
#define by_rows(i) (i)
#define left_of(pairs) (pairs)
#define right_of(pairs) (pairs)
shared uvec4 lefts[THREADS], rights[THREADS];

vec4 unpack_operands(uvec2 pairs) {
  return USES_BFLOAT16 != 0 ? uintBitsToFloat(pairs.xxyy << uvec4(16, 0, 16, 0) & 0xffff0000u) : unpack_halves(pairs);
}

void add_to(inout Sums sums, Sums more) {
  UNROLL for (int i = 0; i < 8; ++i) sums[i] += more[i];
}

void multiply_add(Left left, Right right, inout Sums sums) {
  barrier();
  lefts[thread_index()] = left;
  rights[thread_index()] = right;
  barrier();
  const int first_lane = thread_index() & ~31;
  [[dont_unroll]] for (int t = 0; t < 4; ++t) {
    const uvec4 a = lefts[first_lane + 4 * quad + t];
    UNROLL for (int i = 0; i < 8; ++i) {
      const uvec4 b = rights[first_lane + 4 * (2 * in_quad + i % 2) + t];
      sums[i] += dot(unpack_operands(i / 2 % 2 == 0 ? a.xz : a.yw), unpack_operands(i < 4 ? b.xy : b.zw));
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

// Convert once, around a whole run of products. Around each one, these make a driver five times as slow to compile.
Sums sums_of(float elements[8]) {
  Sums sums;
  UNROLL for (int i = 0; i < 8; ++i) sums[by_rows(i)] = elements[i];
  return sums;
}

float[8] elements_of(Sums sums) {
  float elements[8];
  UNROLL for (int i = 0; i < 8; ++i) elements[i] = sums[by_rows(i)];
  return elements;
}

#define NO_SUMS sums_of(float[8](0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
