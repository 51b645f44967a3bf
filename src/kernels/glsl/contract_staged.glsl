// Contract through shared memory, for any operands and any device.
//
// It walks the depth a slab at a time. All threads fetch a slab in 16-byte chunks and put it in shared memory; while
// the workers multiply it, the next slab is on its way into registers. A worker and its fragments are whatever the
// core says.
const int TILE_ROWS = ROW_FRAGMENTS * ROW_WORKERS * FRAGMENT_ROWS;
const int TILE_COLUMNS = COLUMN_FRAGMENTS * COLUMN_WORKERS * FRAGMENT_COLUMNS;
const int TILE_DEPTH = DEPTH_FRAGMENTS * DEPTH_WORKERS * FRAGMENT_DEPTH;

// A slab lies in shared memory as it does in its tensor, in lines of chunks. An extra chunk on each line puts
// neighbouring lines in different banks.
const int LHS_LINES = LHS_ALONG_DEPTH != 0 ? TILE_ROWS : TILE_DEPTH;
const int RHS_LINES = RHS_ALONG_DEPTH != 0 ? TILE_COLUMNS : TILE_DEPTH;
const int LHS_WIDTH = (LHS_ALONG_DEPTH != 0 ? TILE_DEPTH : TILE_ROWS) / CHUNK;
const int RHS_WIDTH = (RHS_ALONG_DEPTH != 0 ? TILE_DEPTH : TILE_COLUMNS) / CHUNK;
const int LHS_PITCH = LHS_WIDTH + 1;
const int RHS_PITCH = RHS_WIDTH + 1;
const int RHS_START = LHS_LINES * LHS_PITCH;

// The sums leave through the same memory, one band of rows at a time, with a layer for each worker along the depth.
const int BAND_ROWS = ROW_WORKERS * FRAGMENT_ROWS;
const int BAND_PITCH = TILE_COLUMNS / 4 + 1;

// A fragment must start at an element of the array, and some are only half a chunk deep.
const int STAGE_CHUNKS = max(RHS_START + RHS_LINES * RHS_PITCH, DEPTH_WORKERS * BAND_ROWS * BAND_PITCH);
#if FRAGMENT_DEPTH % CHUNK == 0
const int PIECES = 1;
shared uvec4 stage[STAGE_CHUNKS];
#define staged(chunk) stage[chunk]
#define put(chunk, bits) stage[chunk] = bits
#else
const int PIECES = 2;
shared uvec2 stage[2 * STAGE_CHUNKS];
#define staged(chunk) uvec4(stage[2 * (chunk)], stage[2 * (chunk) + 1])
#define put(chunk, bits) stage[2 * (chunk)] = bits.xy, stage[2 * (chunk) + 1] = bits.zw
#endif

// The index in `stage` of an operand's element.
int place_of(int start, int pitch, bool along_depth, int across, int depth) {
  return (start + (along_depth ? across : depth) * pitch) * PIECES + (along_depth ? depth : across) / (CHUNK / PIECES);
}

const int OWN_LHS = (LHS_LINES * LHS_WIDTH + THREADS - 1) / THREADS;
const int OWN_RHS = (RHS_LINES * RHS_WIDTH + THREADS - 1) / THREADS;

// These take the numbers of a tile and a slab.
uvec4[OWN_LHS] fetch_lhs(index_t row, index_t depth, int thread) {
  uvec4 chunks[OWN_LHS];
  ${fetch_lhs}
  return chunks;
}

uvec4[OWN_RHS] fetch_rhs(index_t column, index_t depth, int thread) {
  uvec4 chunks[OWN_RHS];
  ${fetch_rhs}
  return chunks;
}

// The epilogue. `column` counts vectors.
void finish(index_t row, index_t column, Sum sum[FINISH_LANES]) {
  ${finish}
}

${core}
uvec4 next_lhs[OWN_LHS];
uvec4 next_rhs[OWN_RHS];
Sums sums[ROW_FRAGMENTS][COLUMN_FRAGMENTS];

// Workers take the fragments of a tile in turn.
int row_fragment(int i) { return i * ROW_WORKERS + worker_row; }
int column_fragment(int j) { return j * COLUMN_WORKERS + worker_column; }
int depth_fragment(int k) { return k * DEPTH_WORKERS + worker_depth; }

void fetch_slab(index_t slab) {
  next_lhs = fetch_lhs(row_tile, slab, thread_index());
  next_rhs = fetch_rhs(column_tile, slab, thread_index());
}

void stage_slab() {
  FOR_OWN(LHS_LINES, LHS_WIDTH, put(line * LHS_PITCH + along, next_lhs[i]))
  FOR_OWN(RHS_LINES, RHS_WIDTH, put(RHS_START + line * RHS_PITCH + along, next_rhs[i]))
}

void multiply_slab() {
  UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) {
    const int depth = depth_fragment(k) * FRAGMENT_DEPTH;
    Rhs rhs[COLUMN_FRAGMENTS];
    UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) {
      const int column = column_fragment(j) * FRAGMENT_COLUMNS;
      rhs[j] = staged_rhs(place_of(RHS_START, RHS_PITCH, RHS_ALONG_DEPTH != 0, column, depth));
    }
    UNROLL for (int i = 0; i < ROW_FRAGMENTS; ++i) {
      const int row = row_fragment(i) * FRAGMENT_ROWS;
      const Lhs lhs = staged_lhs(place_of(0, LHS_PITCH, LHS_ALONG_DEPTH != 0, row, depth));
      UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) sums[i][j] = multiply_add(lhs, rhs[j], sums[i][j]);
    }
  }
}

void multiply(index_t first_slab, index_t end_slab) {
  UNROLL for (int i = 0; i < ROW_FRAGMENTS; ++i) {
    UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) sums[i][j] = NO_SUMS;
  }
  if (first_slab >= end_slab) return;
  fetch_slab(first_slab);
  stage_slab();
  barrier();
  // The last slab is fetched twice, because a load behind a branch costs its address anew each time.
  [[dont_unroll]] for (index_t slab = first_slab; slab < end_slab; ++slab) {
    if (SLABS > SPLITS) fetch_slab(min(slab + 1, end_slab - 1));
    multiply_slab();
    barrier();
    if (SLABS <= SPLITS) break;
    stage_slab();
    barrier();
  }
}

const int QUADS = FINISH_LANES / 4;
const int TILE_VECTORS = TILE_COLUMNS / FINISH_LANES;

void finish_in_tile(int row, int vector, SumQuad quads[QUADS]) {
  Sum sum[FINISH_LANES];
  UNROLL for (int lane = 0; lane < FINISH_LANES; ++lane) sum[lane] = quads[lane / 4][lane % 4];
  finish(row_tile * TILE_ROWS + row, column_tile * TILE_VECTORS + vector, sum);
}

#if SPLITS > 1
int scratch_index(index_t group, int row, int vector) { return ((int(group) * TILE_ROWS + row) * TILE_VECTORS + vector) * QUADS; }

void finish_split_sums(int row, int vector) {
  SumQuad quads[QUADS];
  UNROLL for (int q = 0; q < QUADS; ++q) {
    quads[q] = SumQuad(0);
    UNROLL for (int split = 0; split < SPLITS; ++split) {
      quads[q] += Scratch(SCRATCH).at[scratch_index(tile * SPLITS + split, row, vector) + q];
    }
  }
  finish_in_tile(row, vector, quads);
}
#endif

void finish_staged_sums(int band, int line, int vector) {
  SumQuad quads[QUADS];
  UNROLL for (int q = 0; q < QUADS; ++q) {
    quads[q] = quad_from_bits(staged(line * BAND_PITCH + vector * QUADS + q));
    UNROLL for (int layer = 1; layer < DEPTH_WORKERS; ++layer) {
      quads[q] += quad_from_bits(staged((layer * BAND_ROWS + line) * BAND_PITCH + vector * QUADS + q));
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
  if (!find_own_work(worker_index())) return;
  multiply(quotient(SLABS * split, SPLITS), quotient(SLABS * (split + 1), SPLITS));
  for (int band = 0; band < ROW_FRAGMENTS; ++band) finish_band(band);
#if SPLITS > 1
  if (!arrives_last(tile, SPLITS)) return;
  FOR_OWN(TILE_ROWS, TILE_VECTORS, finish_split_sums(line, along))
#endif
}
