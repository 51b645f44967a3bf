// Attention where fragments are opaque: scores and weights pass through shared memory.
#define Lhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_DEPTH, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_DEPTH, FRAGMENT_COLUMNS, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_COLUMNS, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

const int ROW_THREADS = SUBGROUP_SIZE / FRAGMENT_ROWS;  // They share the softmax of a row.
const int OWN_CHUNKS = KEYS / CHUNK / ROW_THREADS;

// Shared memory holds a block of keys, one of values, and a line for each query. A line holds its scores, and then
// its weights and the factor for its sums. The queries pass through it first.
const int KEY_PITCH = DEPTH_CHUNKS + 1;
const int VALUE_PITCH = WIDTH_CHUNKS + 1;
const int LINE_PITCH = KEYS / 4 + 1;
const int VALUE_START = KEYS * KEY_PITCH;
const int LINE_START = VALUE_START + KEYS * VALUE_PITCH;
const int FACTOR_OFFSET = KEYS / CHUNK;
shared uvec4 stage[max(LINE_START + QUERIES * LINE_PITCH, QUERIES * KEY_PITCH)];

index_t query;
int part;         // Which of its row's threads this is.
int first_line;   // Of the subgroup.
int own_line;
Lhs queries[DEPTH / FRAGMENT_DEPTH];
Sums outputs[WIDTH / FRAGMENT_COLUMNS];
float largest = -INFINITY;
float total = 0.0;  // Of this thread's weights.

void stage_block() {
  FOR_OWN(KEYS, DEPTH_CHUNKS, stage[line * KEY_PITCH + along] = next_keys[i])
  FOR_OWN(KEYS, WIDTH_CHUNKS, stage[VALUE_START + line * VALUE_PITCH + along] = next_values[i])
}

void load_queries() {
  const uvec4 chunks[OWN_QUERY_CHUNKS] = fetch_queries(query_block, 0, thread_index());
  FOR_OWN(QUERIES, DEPTH_CHUNKS, stage[line * KEY_PITCH + along] = chunks[i])
  barrier();
  UNROLL for (int k = 0; k < DEPTH / FRAGMENT_DEPTH; ++k) {
    coopMatLoad(queries[k], stage, gl_SubgroupID * FRAGMENT_ROWS * KEY_PITCH + k * FRAGMENT_DEPTH / CHUNK, KEY_PITCH, ROW_MAJOR);
  }
  barrier();
}

float[CHUNK] own_floats(int chunk) {
  float values[CHUNK];
  UNROLL for (int quad = 0; quad < 2; ++quad) {
    const vec4 four = uintBitsToFloat(stage[own_line + 2 * chunk + quad]);
    UNROLL for (int lane = 0; lane < 4; ++lane) values[4 * quad + lane] = four[lane];
  }
  return values;
}

void multiply_keys() {
  UNROLL for (int j = 0; j < KEYS / FRAGMENT_COLUMNS; ++j) {
    Sums products = Sums(0.0);
    UNROLL for (int k = 0; k < DEPTH / FRAGMENT_DEPTH; ++k) {
      Rhs keys;
      coopMatLoad(keys, stage, j * FRAGMENT_COLUMNS * KEY_PITCH + k * FRAGMENT_DEPTH / CHUNK, KEY_PITCH, COLUMN_MAJOR);
      products = coopMatMulAdd(queries[k], keys, products);
    }
    coopMatStore(products, stage, first_line + j * FRAGMENT_COLUMNS / 4, LINE_PITCH, ROW_MAJOR);
  }
}

void weigh(index_t block) {
  float scores[OWN_CHUNKS][CHUNK];
  const float before = largest;
  UNROLL for (int c = 0; c < OWN_CHUNKS; ++c) {
    const int chunk = part * OWN_CHUNKS + c;
    scores[c] = scores_of(query, block * (KEYS / CHUNK) + chunk, own_floats(chunk));
    UNROLL for (int lane = 0; lane < CHUNK; ++lane) largest = max(largest, scores[c][lane]);
  }
  UNROLL for (int reach = 1; reach < ROW_THREADS; reach *= 2) {
    largest = max(largest, subgroupShuffleXor(largest, reach * FRAGMENT_ROWS));
  }
  subgroupBarrier();

  const float factor = weight_of(before, largest);
  total *= factor;
  UNROLL for (int c = 0; c < OWN_CHUNKS; ++c) {
    vec4 weights[2];
    UNROLL for (int lane = 0; lane < CHUNK; ++lane) {
      weights[lane / 4][lane % 4] = weight_of(scores[c][lane], largest);
      total += weights[lane / 4][lane % 4];
    }
    stage[own_line + part * OWN_CHUNKS + c] = pack_halves(weights[0], weights[1]);
  }
  UNROLL for (int quad = 0; quad < FRAGMENT_COLUMNS / 4; quad += ROW_THREADS) {
    stage[own_line + FACTOR_OFFSET + quad + part] = uvec4(floatBitsToUint(factor));
  }
}

void multiply_values() {
  Sums factors;
  coopMatLoad(factors, stage, first_line + FACTOR_OFFSET, LINE_PITCH, ROW_MAJOR);
  UNROLL for (int j = 0; j < WIDTH / FRAGMENT_COLUMNS; ++j) outputs[j] = outputs[j] * factors;
  UNROLL for (int k = 0; k < KEYS / FRAGMENT_DEPTH; ++k) {
    Lhs weights;
    coopMatLoad(weights, stage, first_line + k * FRAGMENT_DEPTH / CHUNK, LINE_PITCH, ROW_MAJOR);
    UNROLL for (int j = 0; j < WIDTH / FRAGMENT_COLUMNS; ++j) {
      Rhs values;
      coopMatLoad(values, stage, VALUE_START + k * FRAGMENT_DEPTH * VALUE_PITCH + j * FRAGMENT_COLUMNS / CHUNK, VALUE_PITCH, ROW_MAJOR);
      outputs[j] = coopMatMulAdd(weights, values, outputs[j]);
    }
  }
}

// The outputs leave through the queries' lines, KEYS columns at a time.
void finish_rows() {
  UNROLL for (int reach = 1; reach < ROW_THREADS; reach *= 2) total += subgroupShuffleXor(total, reach * FRAGMENT_ROWS);
  UNROLL for (int first = 0; first < WIDTH; first += KEYS) {
    UNROLL for (int j = 0; j < WIDTH / FRAGMENT_COLUMNS; ++j) {
      const int column = j * FRAGMENT_COLUMNS - first;
      if (column >= 0 && column < KEYS) coopMatStore(outputs[j], stage, first_line + column / 4, LINE_PITCH, ROW_MAJOR);
    }
    subgroupBarrier();
    UNROLL for (int c = 0; c < OWN_CHUNKS; ++c) {
      const int chunk = c * ROW_THREADS + part;
      if (first + chunk * CHUNK < WIDTH) finish(query, first / CHUNK + chunk, own_floats(chunk), total);
    }
    subgroupBarrier();
  }
}

void main() {
  if (!find_own_work(group_index())) return;
  const int row = int(gl_SubgroupID * FRAGMENT_ROWS + gl_SubgroupInvocationID % FRAGMENT_ROWS);
  query = query_block * QUERIES + row;
  part = int(gl_SubgroupInvocationID / FRAGMENT_ROWS);
  first_line = LINE_START + int(gl_SubgroupID) * FRAGMENT_ROWS * LINE_PITCH;
  own_line = LINE_START + row * LINE_PITCH;

  if (KEY_BLOCKS > 0) fetch_block(0);
  load_queries();
  UNROLL for (int j = 0; j < WIDTH / FRAGMENT_COLUMNS; ++j) outputs[j] = Sums(0.0);
  [[dont_unroll]] for (index_t block = 0; block < KEY_BLOCKS; ++block) {
    stage_block();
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
