// What every attention kernel shares. They follow FlashAttention-2 (Dao, 2023): a workgroup keeps a block of queries in
// registers and streams through the keys and values in blocks, so no score is ever stored in global memory.
//
// That needs an online softmax (Milakov and Gimelshein, 2018). A row keeps its largest score so far, and weighs each
// block against that. When the largest grows, what the row has summed is scaled down to match.
#pragma parameter int THREADS
#pragma parameter int QUERIES, KEYS         // In a block.
#pragma parameter int KEY_SIZE, VALUE_SIZE  // Of a head, padded.
#pragma parameter int HEAD_SLICES            // See head_slices.glsl.
#pragma parameter int QUERY_STEPS            // The blocks of channels that a query has, without padding.
#pragma parameter int CHUNK                 // Elements in 16 bytes: eight halves, or four floats.
#pragma parameter int OWN_QUERY_CHUNKS      // That a thread fetches at a time.
#pragma parameter int SCORES, OUTPUTS       // That a thread computes, and stores, at a time.
#pragma parameter bool NAN_ROWS_ARE_ZERO    // A fully masked row gives zeros.
#pragma parameter bool SKIPS_KEYS           // The keys that a mask leaves to each query are known.
#pragma parameter size BATCH, QUERY_BLOCKS, KEY_BLOCKS

layout(local_size_x = THREADS) in;

const int KEY_CHUNKS = KEY_SIZE / CHUNK;
const int VALUE_CHUNKS = VALUE_SIZE / CHUNK;
const int OWN_KEY_CHUNKS = (KEYS * KEY_CHUNKS + THREADS - 1) / THREADS;
const int OWN_VALUE_CHUNKS = (KEYS * VALUE_CHUNKS + THREADS - 1) / THREADS;

index_t batch, query_block;
index_t first_block, end_block;  // Of keys. The others are hidden from all of the workgroup's queries.
${invariants}

// The first key that the query sees, and the one after its last.
ivec2 visible_keys(index_t query) {
  int begin[1], end[1];
  ${visible_keys}
  return ivec2(begin[0], end[0]);
}

// Each subgroup looks at all of the queries, which needs no barrier.
void skip_hidden_blocks() {
  ivec2 range = ivec2(0x7fffffff, 0);
  UNROLL for (int first = 0; first < QUERIES; first += SUBGROUP_SIZE) {
    const ivec2 own = visible_keys(query_block * QUERIES + min(first + int(gl_SubgroupInvocationID), QUERIES - 1));
    range = ivec2(min(range.x, own.x), max(range.y, own.y));
  }
  UNROLL for (int reach = 1; reach < SUBGROUP_SIZE; reach *= 2) {
    if (reach >= QUERIES) continue;
    const ivec2 other = subgroupShuffleXor(range, reach);
    range = ivec2(min(range.x, other.x), max(range.y, other.y));
  }
  range = subgroupShuffle(range, 0);  // This also shows a compiler that the loop over the blocks is uniform.
  first_block = quotient(index_t(range.x), KEYS);
  end_block = quotient(index_t(range.y) + KEYS - 1, KEYS);
}

// Sets the above. False for a workgroup that is past the end of the grid.
bool find_own_work(index_t tile) {
  batch = quotient(tile, QUERY_BLOCKS);
  // Under a causal mask the last queries have the most keys, so they start first.
  query_block = SKIPS_KEYS != 0 ? QUERY_BLOCKS - 1 - modulo(tile, QUERY_BLOCKS) : modulo(tile, QUERY_BLOCKS);
  if (batch >= BATCH) return false;
  ${load_invariants}
  first_block = 0;
  end_block = KEY_BLOCKS;
  if (SKIPS_KEYS != 0 && KEY_BLOCKS > 2) skip_hidden_blocks();
  return true;
}

// This thread's chunks of a block of each operand. The indices count blocks.
uvec4[OWN_QUERY_CHUNKS] fetch_queries(index_t query, index_t key_channel, int thread) {
  uvec4 chunks[OWN_QUERY_CHUNKS];
  if (HEAD_SLICES > 1 && key_channel >= QUERY_STEPS) {
    UNROLL for (int i = 0; i < OWN_QUERY_CHUNKS; ++i) chunks[i] = uvec4(0);
    return chunks;
  }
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

// Past the end it repeats the last block. Behind a branch, the addresses would be computed anew every time.
void fetch_block(index_t block) {
  next_keys = fetch_keys(min(block, KEY_BLOCKS - 1), thread_index());
  if (HEAD_SLICES == 1) next_values = fetch_values(min(block, KEY_BLOCKS - 1), thread_index());
}

// Applies the model's scales and masks to the products of a query with SCORES neighbouring keys. `key` counts such
// runs. Past the last key the score is minus infinity, except in mma.glsl, which hides those keys itself.
float[SCORES] scores_of(index_t query, index_t key, float product[SCORES]) {
  float score[SCORES];
  ${score}
  return score;
}

// While every key so far is masked by minus infinity, the weights must be 0 and not NaN.
float weight_of(float score, float largest) { return exp(minus(score, largest == -INFINITY ? 0.0 : largest)); }

// `value_channel` counts runs of OUTPUTS, and `total` is the sum of the row's weights.
void finish(index_t query, index_t value_channel, float sum[OUTPUTS], float total) {
  const bool is_zero = KEY_BLOCKS == 0 || (NAN_ROWS_ARE_ZERO != 0 && (total == 0.0 || is_nan(total)));
  const float scale = total == 0.0 ? NAN : 1.0 / total;
  UNROLL for (int c = 0; c < OUTPUTS; ++c) sum[c] = is_zero ? 0.0 : sum[c] * scale;
  ${finish}
}
