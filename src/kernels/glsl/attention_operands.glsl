// Attention: each worker keeps its queries in registers, and all stream through the keys together.
//
// The softmax is online. A row keeps its largest score so far and weighs each block against that, so when the largest
// grows, what the row has summed is scaled down to match. This part is common to all skeletons.
layout(local_size_x = THREADS) in;

// A CHUNK is 16 bytes: eight halves, or four floats.
const int DEPTH_CHUNKS = DEPTH / CHUNK;
const int WIDTH_CHUNKS = WIDTH / CHUNK;
const int OWN_KEY_CHUNKS = (KEYS * DEPTH_CHUNKS + THREADS - 1) / THREADS;
const int OWN_VALUE_CHUNKS = (KEYS * WIDTH_CHUNKS + THREADS - 1) / THREADS;

index_t batch, query_block;

// False for a surplus workgroup.
bool find_own_work(index_t tile) {
  batch = quotient(tile, QUERY_BLOCKS);
  query_block = modulo(tile, QUERY_BLOCKS);
  return batch < BATCH;
}

// These three take the numbers of blocks.
uvec4[OWN_QUERY_CHUNKS] fetch_queries(index_t query, index_t depth, int thread) {
  uvec4 chunks[OWN_QUERY_CHUNKS];
  ${fetch_queries}
  return chunks;
}

uvec4[OWN_KEY_CHUNKS] fetch_keys(index_t key, int thread) {
  uvec4 chunks[OWN_KEY_CHUNKS];
  ${fetch_keys}
  return chunks;
}

uvec4[OWN_VALUE_CHUNKS] fetch_values(index_t key, int thread) {
  uvec4 chunks[OWN_VALUE_CHUNKS];
  ${fetch_values}
  return chunks;
}

uvec4 next_keys[OWN_KEY_CHUNKS];
uvec4 next_values[OWN_VALUE_CHUNKS];

// Past the end it repeats the last, because a load behind a branch costs its address anew each time.
void fetch_block(index_t block) {
  next_keys = fetch_keys(min(block, KEY_BLOCKS - 1), thread_index());
  next_values = fetch_values(min(block, KEY_BLOCKS - 1), thread_index());
}

// Scales and masks. `key` counts runs of SCORES. Past the last key the score is minus infinity, except with quads.
float[SCORES] scores_of(index_t query, index_t key, float product[SCORES]) {
  float score[SCORES];
  ${score}
  return score;
}

// While every key so far is masked by minus infinity, the weights must be 0 and not NaN.
float weight_of(float score, float largest) { return exp(minus(score, largest == -INFINITY ? 0.0 : largest)); }

// `column` counts runs of OUTPUTS, and `total` is the sum of the row's weights.
void finish(index_t query, index_t column, float sum[OUTPUTS], float total) {
  const bool is_zero = KEY_BLOCKS == 0 || (NAN_ROWS_ARE_ZERO != 0 && (total == 0.0 || is_nan(total)));
  const float scale = total == 0.0 ? NAN : 1.0 / total;
  UNROLL for (int lane = 0; lane < OUTPUTS; ++lane) sum[lane] = is_zero ? 0.0 : sum[lane] * scale;
  ${finish}
}
