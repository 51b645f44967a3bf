// fp16 GEMM in registers, on matrix units of any shape and layout, through VK_KHR_cooperative_matrix alone.
//
// Each piece of the packed weight is contiguous, and is loaded straight from global memory. lhs is double-buffered in
// shared memory. A subtile belongs to one subgroup. A fragment is one instruction high, two wide and two deep.
#pragma parameter int MATRIX_N, MATRIX_K  // Of one instruction.
#pragma parameter int LHS_PITCH           // In chunks.
#pragma parameter int BAND_PITCH          // In vectors of four sums.

const int COLUMN_LANES = MATRIX_N / 2;
#define SUBTILE_INDEX gl_SubgroupID
#define row_lane int(gl_SubgroupInvocationID / COLUMN_LANES)
#define column_lane int(gl_SubgroupInvocationID % COLUMN_LANES)
#include "kernels/gemm/registers/register_tiles.glsl"

#if !SHARES_LHS
#error Which lane holds which element of lhs is unknown, so it must be loaded from shared memory.
#endif

#define Lhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, MATRIX_K, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, MATRIX_N, gl_MatrixUseAccumulator>
const int MATRIX_CHUNKS = MATRIX_K / 8;  // Along K.

Rhs weights[FRAGMENTS_K][2][2 * FRAGMENTS_N];
Sums sums[FRAGMENTS_M][2 * FRAGMENTS_N];

uvec4 ready(uvec4 chunk) { return chunk; }
int index_of(Place place) { return place.half_of_buffer * BUFFER_CHUNKS + place.row * LHS_PITCH + place.chunk; }
void put(Place place, uvec4 chunk) { tiles[index_of(place)] = chunk; }

void clear_sums() {
  UNROLL for (int i = 0; i < 2 * FRAGMENTS_M * FRAGMENTS_N; ++i) sums[i % FRAGMENTS_M][i / FRAGMENTS_M] = Sums(0.0);
}

void fetch_step(index_t iteration, int k) {
  const int PIECE = MATRIX_N * MATRIX_CHUNKS;
  const index_t step = FETCHED_STEP(iteration, k);
  UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) {
    PackedVectors fragment = POINTER_TO(PackedVectors, PACKED, (batch * PANELS + FETCHED_PANEL(j)) * K_STEPS + step, 64 * PIECE);
    UNROLL for (int piece = 0; piece < 4; ++piece) {
      coopMatLoad(weights[k][piece / 2][2 * j + piece % 2], fragment.at, piece * PIECE, MATRIX_CHUNKS,
                  gl_CooperativeMatrixLayoutColumnMajor);
    }
  }
}

void multiply_step(index_t iteration, int k, bool is_past_the_end) {
  if (is_past_the_end) return;
  const int first = index_of(Place(int(iteration & 1), subtile_m * FRAGMENTS_M * FRAGMENT_M,
                                   (k * SUBTILES_K + subtile_k) * STEP_CHUNKS));
  UNROLL for (int h = 0; h < 2; ++h) {
    UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
      Lhs lhs;
      coopMatLoad(lhs, tiles, first + i * FRAGMENT_M * LHS_PITCH + h * MATRIX_CHUNKS, LHS_PITCH,
                  gl_CooperativeMatrixLayoutRowMajor);
      UNROLL for (int j = 0; j < 2 * FRAGMENTS_N; ++j) sums[i][j] = coopMatMulAdd(lhs, weights[k][h][j], sums[i][j]);
    }
  }
}

void unpack_sums() {}

// Which lane holds which sum is unknown too. So each subtile passes its sums through a band of shared memory, one row of
// fragments at a time, and each thread picks up its vectors from the bands of all the slices.
const int BAND_VECTORS = VECTORS / FRAGMENTS_M;  // Of one thread.

int band_of(int slice) { return ((slice * SUBTILES_M + subtile_m) * SUBTILES_N + subtile_n) * FRAGMENT_M * BAND_PITCH; }

void store_band(int band) {
  UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
    if (i != band) continue;  // The sums stay in registers only if constants index them, whatever the caller's loop does.
    UNROLL for (int j = 0; j < 2 * FRAGMENTS_N; ++j) {
      coopMatStore(sums[i][j], tiles, band_of(subtile_k) + j * (MATRIX_N / 4), BAND_PITCH,
                   gl_CooperativeMatrixLayoutRowMajor);
    }
  }
}

vec4 total_in_bands(uint number) {
  const int row = int(number / FRAGMENTS_N) * ROW_LANES + row_lane;
  const int place = row * BAND_PITCH + int(number % FRAGMENTS_N) * COLUMN_LANES + column_lane;
  vec4 total = uintBitsToFloat(tiles[band_of(0) + place]);
#if SUBTILES_K > 1
  UNROLL for (int slice = 1; slice < SUBTILES_K; ++slice) total += uintBitsToFloat(tiles[band_of(slice) + place]);
#endif
  return total;
}

void gather_own_vectors() {
  UNROLL for (int band = 0; band < FRAGMENTS_M; ++band) {
    barrier();  // The band takes the place of lhs, or of the last one.
    store_band(band);
    barrier();
    UNROLL for (int n = 0; n < OWN_VECTORS; ++n) {
      const uint number = uint(n * SUBTILES_K + subtile_k - band * BAND_VECTORS);
      if (number < BAND_VECTORS) own[n] = total_in_bands(number);
    }
  }
}

#include "kernels/gemm/registers/register_mainloop.glsl"
