// Contract: a workgroup computes one tile of lhs [rows, depth] times rhs [depth, columns], with a grid of workers.
// A convolution differs from a plain product only in how lhs is fetched. This part is common to both skeletons.
layout(local_size_x = THREADS) in;

#if INTEGER_SUMS
#define Sum int
#define SumQuad ivec4
#define quad_from_bits ivec4
#else
#define Sum float
#define SumQuad vec4
#define quad_from_bits uintBitsToFloat
#endif

index_t tile, batch, row_tile, column_tile, split;
int worker_row, worker_column, worker_depth;

// False for a surplus workgroup.
bool find_own_work(uint worker) {
  tile = quotient(group_index(), SPLITS);
  split = modulo(group_index(), SPLITS);
  column_tile = modulo(tile, COLUMN_TILES);
  row_tile = modulo(quotient(tile, COLUMN_TILES), ROW_TILES);
  batch = quotient(tile, COLUMN_TILES * ROW_TILES);
  worker_column = int(worker % COLUMN_WORKERS);
  worker_row = int(worker / COLUMN_WORKERS % ROW_WORKERS);
  worker_depth = int(worker / (COLUMN_WORKERS * ROW_WORKERS) % DEPTH_WORKERS);
  return batch < BATCH;
}

#if SPLITS > 1
POINTER(Scratch, coherent, SumQuad, 16)
#endif
