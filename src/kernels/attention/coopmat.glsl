// FlashAttention in fp16 through VK_KHR_cooperative_matrix, whatever its layout. Which lane holds which score is
// unknown, so scores and weights pass through shared memory. A subgroup has one fragment of queries.
#include "kernels/attention/online_softmax.glsl"

#pragma parameter int FRAGMENT_M, FRAGMENT_N, FRAGMENT_K
#pragma parameter int KEY_PITCH, VALUE_PITCH, VALUE_START, LINE_PITCH, LINE_START, SHARED_CHUNKS  // See layout.h.

#define Lhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

const int ROW_THREADS = SUBGROUP_SIZE / FRAGMENT_M;  // They share the softmax of a row.
const int OWN_CHUNKS = KEYS / CHUNK / ROW_THREADS;

// Each query has a line in shared memory. That holds its scores, and then its weights followed by the factor that
// rescales its outputs.
const int FACTOR_OFFSET = KEYS / CHUNK;
shared uvec4 tiles[SHARED_CHUNKS];

index_t query;
int part;         // Which of its row's threads this is.
int first_line;   // Of the subgroup.
int own_line;
Lhs queries[KEY_SIZE / FRAGMENT_K];
Sums outputs[VALUE_SIZE / FRAGMENT_N];
float largest = -INFINITY;
float total = 0.0;  // Of this thread's weights.

void store_block() {
  FOR_OWN(KEYS, KEY_CHUNKS, tiles[line * KEY_PITCH + along] = next_keys[i])
  FOR_OWN(KEYS, VALUE_CHUNKS, tiles[VALUE_START + line * VALUE_PITCH + along] = next_values[i])
}

void load_queries() {
  const uvec4 chunks[OWN_QUERY_CHUNKS] = fetch_queries(query_block, 0, thread_index());
  FOR_OWN(QUERIES, KEY_CHUNKS, tiles[line * KEY_PITCH + along] = chunks[i])
  barrier();
  UNROLL for (int k = 0; k < KEY_SIZE / FRAGMENT_K; ++k) {
    coopMatLoad(queries[k], tiles, gl_SubgroupID * FRAGMENT_M * KEY_PITCH + k * FRAGMENT_K / CHUNK,
                KEY_PITCH, ROW_MAJOR);
  }
  barrier();
}

float[CHUNK] own_floats(int chunk) {
  float values[CHUNK];
  UNROLL for (int v = 0; v < 2; ++v) {
    const vec4 four = uintBitsToFloat(tiles[own_line + 2 * chunk + v]);
    UNROLL for (int c = 0; c < 4; ++c) values[4 * v + c] = four[c];
  }
  return values;
}

void multiply_keys() {
  UNROLL for (int j = 0; j < KEYS / FRAGMENT_N; ++j) {
    Sums products = Sums(0.0);
    UNROLL for (int k = 0; k < KEY_SIZE / FRAGMENT_K; ++k) {
      Rhs keys;
      coopMatLoad(keys, tiles, j * FRAGMENT_N * KEY_PITCH + k * FRAGMENT_K / CHUNK, KEY_PITCH, COLUMN_MAJOR);
      products = coopMatMulAdd(queries[k], keys, products);
    }
    coopMatStore(products, tiles, first_line + j * FRAGMENT_N / 4, LINE_PITCH, ROW_MAJOR);
  }
}

void weigh(index_t block) {
  float scores[OWN_CHUNKS][CHUNK];
  const float before = largest;
  UNROLL for (int c = 0; c < OWN_CHUNKS; ++c) {
    const int chunk = part * OWN_CHUNKS + c;
    scores[c] = scores_of(query, block * (KEYS / CHUNK) + chunk, own_floats(chunk));
    UNROLL for (int e = 0; e < CHUNK; ++e) largest = max(largest, scores[c][e]);
  }
  UNROLL for (int reach = 1; reach < ROW_THREADS; reach *= 2) {
    largest = max(largest, subgroupShuffleXor(largest, reach * FRAGMENT_M));
  }
  subgroupBarrier();

  const float factor = weight_of(before, largest);
  total *= factor;
  UNROLL for (int c = 0; c < OWN_CHUNKS; ++c) {
    vec4 weights[2];
    UNROLL for (int e = 0; e < CHUNK; ++e) {
      weights[e / 4][e % 4] = weight_of(scores[c][e], largest);
      total += weights[e / 4][e % 4];
    }
    tiles[own_line + part * OWN_CHUNKS + c] = pack_halves(weights[0], weights[1]);
  }
  UNROLL for (int v = 0; v < FRAGMENT_N / 4; v += ROW_THREADS) {
    tiles[own_line + FACTOR_OFFSET + v + part] = uvec4(floatBitsToUint(factor));
  }
}

void multiply_values() {
  Sums factors;
  coopMatLoad(factors, tiles, first_line + FACTOR_OFFSET, LINE_PITCH, ROW_MAJOR);
  UNROLL for (int j = 0; j < VALUE_SIZE / FRAGMENT_N; ++j) outputs[j] = outputs[j] * factors;
  UNROLL for (int k = 0; k < KEYS / FRAGMENT_K; ++k) {
    Lhs weights;
    coopMatLoad(weights, tiles, first_line + k * FRAGMENT_K / CHUNK, LINE_PITCH, ROW_MAJOR);
    UNROLL for (int j = 0; j < VALUE_SIZE / FRAGMENT_N; ++j) {
      Rhs values;
      coopMatLoad(values, tiles, VALUE_START + k * FRAGMENT_K * VALUE_PITCH + j * FRAGMENT_N / CHUNK,
                  VALUE_PITCH, ROW_MAJOR);
      outputs[j] = coopMatMulAdd(weights, values, outputs[j]);
    }
  }
}

// The outputs leave through the queries' lines, KEYS columns at a time.
void finish_rows() {
  UNROLL for (int reach = 1; reach < ROW_THREADS; reach *= 2) total += subgroupShuffleXor(total, reach * FRAGMENT_M);
  UNROLL for (int first = 0; first < VALUE_SIZE; first += KEYS) {
    UNROLL for (int j = 0; j < VALUE_SIZE / FRAGMENT_N; ++j) {
      const int column = j * FRAGMENT_N - first;
      if (column >= 0 && column < KEYS) coopMatStore(outputs[j], tiles, first_line + column / 4, LINE_PITCH, ROW_MAJOR);
    }
    subgroupBarrier();
    UNROLL for (int c = 0; c < OWN_CHUNKS; ++c) {
      const int chunk = c * ROW_THREADS + part;
      if (first + chunk * CHUNK < VALUE_SIZE) finish(query, first / CHUNK + chunk, own_floats(chunk), total);
    }
    subgroupBarrier();
  }
}

void main() {
  if (!find_own_work(group_index())) return;
  const int row = int(gl_SubgroupID * FRAGMENT_M + gl_SubgroupInvocationID % FRAGMENT_M);
  query = query_block * QUERIES + row;
  part = int(gl_SubgroupInvocationID / FRAGMENT_M);
  first_line = LINE_START + int(gl_SubgroupID) * FRAGMENT_M * LINE_PITCH;
  own_line = LINE_START + row * LINE_PITCH;

  if (KEY_BLOCKS > 0) fetch_block(first_block);
  load_queries();
  UNROLL for (int j = 0; j < VALUE_SIZE / FRAGMENT_N; ++j) outputs[j] = Sums(0.0);
  [[dont_unroll]] for (index_t block = first_block; block < end_block; ++block) {
    store_block();
    barrier();
    if (KEY_BLOCKS != 1) fetch_block(block + 1);
    multiply_keys();
    subgroupBarrier();
    weigh(block);
    subgroupBarrier();
    multiply_values();
    barrier();
  }
  finish_rows();
}
