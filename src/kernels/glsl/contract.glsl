// Contract: a workgroup computes one tile of lhs [rows, depth] times rhs [depth, columns].
//
// It walks the depth a slab at a time. All threads fetch a slab in 16-byte chunks and put it in shared memory; while
// the workers multiply it, the next slab is on its way into registers. A worker and its fragments are whatever the
// core says. A convolution differs from a plain product only in fetch_lhs.
layout(local_size_x = THREADS) in;

const int TILE_ROWS = ROW_FRAGMENTS * ROW_WORKERS * FRAGMENT_ROWS;
const int TILE_COLUMNS = COLUMN_FRAGMENTS * COLUMN_WORKERS * FRAGMENT_COLUMNS;
const int TILE_DEPTH = DEPTH_FRAGMENTS * DEPTH_WORKERS * FRAGMENT_DEPTH;

// A slab lies in shared memory as it does in its tensor, in lines of chunks. An extra chunk on each line puts
// neighbouring lines in different banks.
const int LHS_LINES = LHS_ALONG_DEPTH != 0 ? TILE_ROWS : TILE_DEPTH;
const int RHS_LINES = DIRECT_RHS != 0 ? 0 : RHS_ALONG_DEPTH != 0 ? TILE_COLUMNS : TILE_DEPTH;
const int LHS_WIDTH = (LHS_ALONG_DEPTH != 0 ? TILE_DEPTH : TILE_ROWS) / CHUNK;
const int RHS_WIDTH = (RHS_ALONG_DEPTH != 0 ? TILE_DEPTH : TILE_COLUMNS) / CHUNK;
const int LHS_PITCH = LHS_WIDTH + 1;
const int RHS_PITCH = RHS_WIDTH + 1;
const int RHS_START = LHS_LINES * LHS_PITCH;

// The sums leave through the same memory, one band of rows at a time, with a layer for each worker along the depth.
const int BAND_ROWS = ROW_WORKERS * FRAGMENT_ROWS;
const int BAND_PITCH = TILE_COLUMNS / 4 + 1;

shared uvec4 stage[max(RHS_START + RHS_LINES * RHS_PITCH, DEPTH_WORKERS * BAND_ROWS * BAND_PITCH)];

// The coordinate that a chunk lies along counts chunks. Past an operand's edge these give zeros.
uvec4 fetch_lhs(index_t batch, index_t row, index_t depth) {
  uvec4 chunk;
  ${fetch_lhs}
  return chunk;
}

uvec4 fetch_rhs(index_t batch, index_t column, index_t depth) {
  uvec4 chunk;
  ${fetch_rhs}
  return chunk;
}

// The epilogue. `column` counts vectors.
void finish(index_t batch, index_t row, index_t column, float sum[FINISH_LANES]) {
  ${finish}
}

${core}
// Loops over this thread's share of LINES x WIDTH things, as `line` and `along`.
#define FOR_OWN(LINES, WIDTH, body)                                          \
  UNROLL for (int i = 0; i * THREADS < LINES * WIDTH; ++i) {                 \
    const uint own = uint(i * THREADS + thread_index());                     \
    const int line = int(own / WIDTH), along = int(own % WIDTH);             \
    if ((i + 1) * THREADS <= LINES * WIDTH || line < LINES) { body; }        \
  }

index_t batch, row_tile, column_tile;
int worker_row, worker_column, worker_depth;

uvec4 next_lhs[(LHS_LINES * LHS_WIDTH + THREADS - 1) / THREADS];
uvec4 next_rhs[RHS_LINES * RHS_WIDTH / THREADS + 1];
Sums sums[ROW_FRAGMENTS][COLUMN_FRAGMENTS];

// Workers take the fragments of a tile in turn.
int row_fragment(int i) { return i * ROW_WORKERS + worker_row; }
int column_fragment(int j) { return j * COLUMN_WORKERS + worker_column; }
int depth_fragment(int k) { return k * DEPTH_WORKERS + worker_depth; }

void fetch_slab(index_t slab) {
#if LHS_ALONG_DEPTH
  FOR_OWN(LHS_LINES, LHS_WIDTH, next_lhs[i] = fetch_lhs(batch, row_tile * TILE_ROWS + line, slab * LHS_WIDTH + along))
#else
  FOR_OWN(LHS_LINES, LHS_WIDTH, next_lhs[i] = fetch_lhs(batch, row_tile * LHS_WIDTH + along, slab * TILE_DEPTH + line))
#endif
#if RHS_ALONG_DEPTH
  FOR_OWN(RHS_LINES, RHS_WIDTH,
          next_rhs[i] = fetch_rhs(batch, column_tile * TILE_COLUMNS + line, slab * RHS_WIDTH + along))
#else
  FOR_OWN(RHS_LINES, RHS_WIDTH,
          next_rhs[i] = fetch_rhs(batch, column_tile * RHS_WIDTH + along, slab * TILE_DEPTH + line))
#endif
}

void stage_slab() {
  FOR_OWN(LHS_LINES, LHS_WIDTH, stage[line * LHS_PITCH + along] = next_lhs[i])
  FOR_OWN(RHS_LINES, RHS_WIDTH, stage[RHS_START + line * RHS_PITCH + along] = next_rhs[i])
}

#if DIRECT_RHS
Rhs direct_rhs[DEPTH_FRAGMENTS][COLUMN_FRAGMENTS];

void fetch_direct_rhs(index_t slab, int k) {
  UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) {
    direct_rhs[k][j] = packed_rhs(batch, column_tile * (COLUMN_FRAGMENTS * COLUMN_WORKERS) + column_fragment(j),
                                  slab * (DEPTH_FRAGMENTS * DEPTH_WORKERS) + depth_fragment(k));
  }
}
#endif

void multiply_slab(index_t slab) {
  UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) {
    const int depth = depth_fragment(k) * FRAGMENT_DEPTH;
#if DIRECT_RHS
    Rhs rhs[COLUMN_FRAGMENTS] = direct_rhs[k];
#else
    Rhs rhs[COLUMN_FRAGMENTS];
    UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) {
      const int column = column_fragment(j) * FRAGMENT_COLUMNS;
      rhs[j] = staged_rhs(RHS_START + (RHS_ALONG_DEPTH != 0 ? column * RHS_PITCH + depth / CHUNK
                                                            : depth * RHS_PITCH + column / CHUNK));
    }
#endif
    UNROLL for (int i = 0; i < ROW_FRAGMENTS; ++i) {
      const int row = row_fragment(i) * FRAGMENT_ROWS;
      const Lhs lhs = staged_lhs(LHS_ALONG_DEPTH != 0 ? row * LHS_PITCH + depth / CHUNK : depth * LHS_PITCH + row / CHUNK);
      UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) sums[i][j] = multiply_add(lhs, rhs[j], sums[i][j]);
    }
#if DIRECT_RHS
    fetch_direct_rhs(slab + 1, k);
#endif
  }
}

void multiply(index_t first_slab, index_t end_slab) {
  UNROLL for (int i = 0; i < ROW_FRAGMENTS; ++i) {
    UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) sums[i][j] = Sums(0.0);
  }
  if (first_slab >= end_slab) return;
#if DIRECT_RHS
  UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) fetch_direct_rhs(first_slab, k);
#endif
  fetch_slab(first_slab);
  [[dont_unroll]] for (index_t slab = first_slab; slab < end_slab; ++slab) {
    stage_slab();
    barrier();
    if (slab + 1 < end_slab) fetch_slab(slab + 1);
    multiply_slab(slab);
    barrier();
  }
}

const int QUADS = FINISH_LANES / 4;
const int TILE_VECTORS = TILE_COLUMNS / FINISH_LANES;

void finish_in_tile(int row, int vector, vec4 quads[QUADS]) {
  float sum[FINISH_LANES];
  UNROLL for (int lane = 0; lane < FINISH_LANES; ++lane) sum[lane] = quads[lane / 4][lane % 4];
  finish(batch, row_tile * TILE_ROWS + row, column_tile * TILE_VECTORS + vector, sum);
}

#if SPLITS > 1
// Workgroups that share a tile's depth leave their sums in scratch memory. The last to arrive adds them up, always in
// the same order, so results repeat.
POINTER(Scratch, coherent, vec4, 16)
POINTER(Counters, coherent, uint, 4)
shared bool arrived_last;

int scratch_index(index_t group, int row, int vector) { return ((int(group) * TILE_ROWS + row) * TILE_VECTORS + vector) * QUADS; }

void finish_split_sums(index_t tile, int row, int vector) {
  vec4 quads[QUADS];
  UNROLL for (int q = 0; q < QUADS; ++q) {
    quads[q] = vec4(0.0);
    UNROLL for (int split = 0; split < SPLITS; ++split) {
      quads[q] += Scratch(SCRATCH).at[scratch_index(tile * SPLITS + split, row, vector) + q];
    }
  }
  finish_in_tile(row, vector, quads);
}

void finish_if_last(index_t tile) {
  memoryBarrierBuffer();
  barrier();
  if (thread_index() == 0) arrived_last = atomicAdd(Counters(COUNTERS).at[int(tile)], 1u) == SPLITS - 1;
  barrier();
  if (!arrived_last) return;
  memoryBarrierBuffer();
  if (thread_index() == 0) Counters(COUNTERS).at[int(tile)] = 0u;
  FOR_OWN(TILE_ROWS, TILE_VECTORS, finish_split_sums(tile, line, along))
}
#endif

void finish_staged_sums(int band, int line, int vector) {
  vec4 quads[QUADS];
  UNROLL for (int q = 0; q < QUADS; ++q) {
    quads[q] = uintBitsToFloat(stage[line * BAND_PITCH + vector * QUADS + q]);
    UNROLL for (int layer = 1; layer < DEPTH_WORKERS; ++layer) {
      quads[q] += uintBitsToFloat(stage[(layer * BAND_ROWS + line) * BAND_PITCH + vector * QUADS + q]);
    }
#if SPLITS > 1
    Scratch(SCRATCH).at[scratch_index(group_index(), band * BAND_ROWS + line, vector) + q] = quads[q];
#endif
  }
  if (SPLITS == 1) finish_in_tile(band * BAND_ROWS + line, vector, quads);
}

// A fragment's layout is opaque, so sums pass through shared memory. That also makes the stores whole vectors.
void finish_band(int band) {
  UNROLL for (int i = 0; i < ROW_FRAGMENTS; ++i) {
    if (i != band) continue;  // Registers can be indexed only by constants.
    const int line = worker_depth * BAND_ROWS + worker_row * FRAGMENT_ROWS;
    UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) {
      stage_sums(sums[i][j], line * BAND_PITCH + column_fragment(j) * (FRAGMENT_COLUMNS / 4));
    }
  }
  barrier();
  FOR_OWN(BAND_ROWS, TILE_VECTORS, finish_staged_sums(band, line, along))
  if (band + 1 < ROW_FRAGMENTS) barrier();
}

void main() {
  const index_t tile = quotient(group_index(), SPLITS);
  column_tile = modulo(tile, COLUMN_TILES);
  row_tile = modulo(quotient(tile, COLUMN_TILES), ROW_TILES);
  batch = quotient(tile, COLUMN_TILES * ROW_TILES);
  if (batch >= BATCH) return;
  worker_column = int(worker_index() % COLUMN_WORKERS);
  worker_row = int(worker_index() / COLUMN_WORKERS % ROW_WORKERS);
  worker_depth = DEPTH_WORKERS == 1 ? 0 : int(worker_index() / (COLUMN_WORKERS * ROW_WORKERS));

  const index_t split = modulo(group_index(), SPLITS);
  multiply(quotient(SLABS * split, SPLITS), quotient(SLABS * (split + 1), SPLITS));
  for (int band = 0; band < ROW_FRAGMENTS; ++band) finish_band(band);
#if SPLITS > 1
  finish_if_last(tile);
#endif
}
