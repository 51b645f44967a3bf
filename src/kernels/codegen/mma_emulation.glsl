// mma.glsl without matrix units, slowly, so that the kernels for any layout can be tested on any device. The whole
// workgroup must call each of these.
//
// The row-major place of this lane's element `i`, with the right operand transposed.
#pragma parameter optional text LEFT_POSITION, RIGHT_POSITION, SUM_POSITION

#define Left uint[LEFT_WORDS]
#define Right uint[RIGHT_WORDS]
#define Sums float[SUM_ELEMENTS]
#define left_of(words) (words)
#define right_of(words) (words)

const int LINE_WORDS = MMA_K / 2;
const int SUBGROUP_WORDS = (MMA_M + MMA_N) * LINE_WORDS;
shared uint operands[THREADS / LANES * SUBGROUP_WORDS];

vec2 unpack_operands(uint word) {
  return USES_BFLOAT16 != 0 ? uintBitsToFloat(uvec2(word << 16, word & 0xffff0000u)) : vec2(unpackFloat2x16(word));
}

void multiply_add(Left left, Right right, inout Sums sums) {
  const int lefts = int(own_subgroup) * SUBGROUP_WORDS, rights = lefts + MMA_M * LINE_WORDS;
  barrier();
  UNROLL for (int i = 0; i < 2 * LEFT_WORDS; i += 2) operands[lefts + (LEFT_POSITION >> 1)] = left[i / 2];
  UNROLL for (int i = 0; i < 2 * RIGHT_WORDS; i += 2) operands[rights + (RIGHT_POSITION >> 1)] = right[i / 2];
  barrier();
  [[dont_unroll]] for (int word = 0; word < LINE_WORDS; ++word) {
    vec2 columns[SUM_COLUMNS];
    UNROLL for (int i = 0; i < SUM_COLUMNS; ++i) {
      columns[i] = unpack_operands(operands[rights + (SUM_POSITION & MMA_N - 1) * LINE_WORDS + word]);
    }
    UNROLL for (int i = 0; i < SUM_ELEMENTS; i += SUM_COLUMNS) {
      const vec2 row = unpack_operands(operands[lefts + SUM_POSITION / MMA_N * LINE_WORDS + word]);
      UNROLL for (int column = 0; column < SUM_COLUMNS; ++column) sums[sum_element(i + column)] += dot(row, columns[column]);
    }
  }
}

void add_to(inout Sums sums, Sums more) {
  UNROLL for (int i = 0; i < SUM_ELEMENTS; ++i) sums[i] += more[i];
}

Sums no_sums() {
  Sums sums;
  UNROLL for (int i = 0; i < SUM_ELEMENTS; ++i) sums[i] = 0.0;
  return sums;
}

#define HALF_AT(memory, first, pitch, line, along) \
  (memory[first + (line) * pitch + ((along) >> 3)][(along) >> 1 & 3] >> ((along) & 1) * 16 & 0xffffu)
#define LOAD_RIGHT(right, memory, first, pitch, along_k)                                                 \
  UNROLL for (int i = 0; i < 2 * RIGHT_WORDS; ++i) {                                                     \
    const int n_ = RIGHT_POSITION / MMA_K, k_ = RIGHT_POSITION & MMA_K - 1;                              \
    const uint bits = HALF_AT(memory, first, pitch, along_k ? n_ : k_, along_k ? k_ : n_);               \
    right[i / 2] = i % 2 == 0 ? bits : right[i / 2] | bits << 16;                                        \
  }

// The device's own subgroups may be narrower than the layout's.
uint shuffle_xor(uint own, int mask) {
  if (mask < SUBGROUP_SIZE) return subgroupShuffleXor(own, mask);
  barrier();
  operands[thread_index()] = own;
  barrier();
  return operands[thread_index() ^ mask];
}
float shuffle_xor(float own, int mask) { return uintBitsToFloat(shuffle_xor(floatBitsToUint(own), mask)); }
vec2 shuffle_xor(vec2 own, int mask) { return vec2(shuffle_xor(own.x, mask), shuffle_xor(own.y, mask)); }
