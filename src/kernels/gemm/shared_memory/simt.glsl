// What the GEMMs without matrix units share. A subtile belongs to one thread, and a fragment of sums is 4 x 4, with a
// row in each vector.
#include "kernels/gemm/shared_memory/shared_memory_tiles.glsl"

// Every four neighbouring lanes form a square. NVIDIA's shared memory serves 16-byte loads twice as fast where the
// lanes of each such four ask for only two addresses.
uint subtile_index() {
  const uint thread = uint(thread_index());
  if (SUBTILES_M % 2 != 0 || SUBTILES_N % 2 != 0) return thread;
  const uint square = thread / 4, squares_across = max(SUBTILES_N / 2, 1);
  return (square / squares_across * 2 + thread / 2 % 2) * SUBTILES_N + square % squares_across * 2 + thread % 2;
}

#if !INTEGER_SUMS
#define Sums mat4
#define NO_SUMS Sums(0.0)

void store_sums(Sums sums, int first) {
  UNROLL for (int row = 0; row < 4; ++row) tiles[first + row * BAND_PITCH] = floatBitsToUint(sums[row]);
}
#endif
