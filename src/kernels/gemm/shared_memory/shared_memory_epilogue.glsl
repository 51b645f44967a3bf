// The end of a GEMM whose operands pass through shared memory. It calls `multiply`, which leaves its results in `sums`.
//
// Which thread holds which sum of a fragment may be unknown, so the sums pass through shared memory, one band of rows
// at a time. That also adds up the slices of sliced-K, and gives each thread whole vectors to store. A thread finishes
// its vectors in one pass, or if they are many, in one pass for each band.
#pragma parameter int OUTPUT_COMPONENTS  // Sums in a vector.
#pragma parameter int PASSES
#pragma parameter bool LOADS_FIRST  // The loads of the only pass are few, and are made before the main loop.

const int OUTPUT_VEC4S = OUTPUT_COMPONENTS / 4;
const int ROW_VECTORS = TILE_N / OUTPUT_COMPONENTS;
const int BAND_VECTORS = BAND_ROWS * ROW_VECTORS;
const int PASS_BANDS = FRAGMENTS_M / PASSES;
const int OWN_VECTORS = (PASS_BANDS * BAND_VECTORS + THREADS - 1) / THREADS;

// Vector i of a thread is number i * THREADS + thread_index() of the pass.
SumVec4 own_sums[OWN_VECTORS][OUTPUT_VEC4S];

void store_band(int band) {
  UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
    if (i != band) continue;  // Registers can be indexed only by constants.
    const int line = subtile_k * BAND_ROWS + subtile_m * FRAGMENT_M;
    UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) {
      store_sums(sums[i][j], line * BAND_PITCH + column_fragment(j) * (FRAGMENT_N / 4));
    }
  }
}

// `band` counts within the pass.
void load_band(int band) {
  UNROLL for (int i = 0; i < OWN_VECTORS; ++i) {
    const int first = i * THREADS - band * BAND_VECTORS;
    if (first + THREADS <= 0 || first >= BAND_VECTORS) continue;
    const uint vector = uint(first + thread_index());
    if ((first < 0 || first + THREADS > BAND_VECTORS) && vector >= BAND_VECTORS) continue;
    const int place = int(vector / ROW_VECTORS * BAND_PITCH + vector % ROW_VECTORS * OUTPUT_VEC4S);
    UNROLL for (int q = 0; q < OUTPUT_VEC4S; ++q) {
      own_sums[i][q] = sums_from_bits(get(place + q));
      UNROLL for (int layer = 1; layer < SUBTILES_K; ++layer) {
        own_sums[i][q] += sums_from_bits(get(layer * BAND_ROWS * BAND_PITCH + place + q));
      }
    }
  }
}

// NVIDIA's driver keeps a loop around a barrier even if it runs only once, so those are spelled out.
#if PASSES == 1
#define FOR_EACH_PASS(function) function(0)
#else
#define FOR_EACH_PASS(function) for (int pass = 0; pass < PASSES; ++pass) function(pass)
#endif

void gather_band(int pass, int band) {
  if (pass + band > 0) barrier();
  store_band(pass * PASS_BANDS + band);
  barrier();
  load_band(band);
}

void gather_from_subtiles(int pass) {
#if PASSES == FRAGMENTS_M
  gather_band(pass, 0);
#else
  REPEAT(band, FRAGMENTS_M, gather_band(pass, band))
#endif
}

#if SPLIT_K > 1
#define FOR_OWN_VEC4S(body) \
  FOR_OWN(PASS_BANDS * BAND_ROWS, ROW_VECTORS, UNROLL for (int q = 0; q < OUTPUT_VEC4S; ++q) body)

int scratch_index(index_t group, int pass, int q, uint vector) {
  return ((int(group) * PASSES + pass) * OUTPUT_VEC4S + q) * (PASS_BANDS * BAND_VECTORS) + int(vector);
}

void leave_in_scratch(int pass) {
  gather_from_subtiles(pass);
  FOR_OWN_VEC4S(Scratch(SCRATCH).at[scratch_index(group_index(), pass, q, own)] = own_sums[i][q])
}

void gather(int pass) {
  FOR_OWN_VEC4S(own_sums[i][q] = SumVec4(0))
  UNROLL for (int part = 0; part < SPLIT_K; ++part) {
    FOR_OWN_VEC4S(own_sums[i][q] += Scratch(SCRATCH).at[scratch_index(tile * SPLIT_K + part, pass, q, own)])
  }
}
#else
#define gather gather_from_subtiles
#endif

// False for a workgroup that leaves its sums to another.
bool sum_products() {
  multiply(quotient(TILES_K * split, SPLIT_K), quotient(TILES_K * (split + 1), SPLIT_K));
#if SPLIT_K > 1
  FOR_EACH_PASS(leave_in_scratch);
  return arrives_last(tile, SPLIT_K);
#else
  return true;
#endif
}

void finish(int pass) {
  const int thread = thread_index();
  // Biases and residuals are on their way while the sums are gathered.
  ${early_loads}
#if LOADS_FIRST
  if (!sum_products()) return;
#endif
  gather(pass);
  Sum own[OWN_VECTORS][OUTPUT_COMPONENTS];
  UNROLL for (int i = 0; i < OWN_VECTORS; ++i) {
    UNROLL for (int c = 0; c < OUTPUT_COMPONENTS; ++c) own[i][c] = own_sums[i][c / 4][c % 4];
  }
  ${finish}
}

void main() {
  if (!find_own_work(subtile_index())) return;
#if !LOADS_FIRST
  if (!sum_products()) return;
#endif
  FOR_EACH_PASS(finish);
}
