// Attention where fragments have the quad layout: scores become weights without leaving their registers.
//
// A worker has 16 queries. When there are few of them, KEY_WORKERS share out each block of keys, and join their results
// at the end.
//
// A quad shares a query. Keys are staged in an order that gives each of its threads 8 neighbouring ones out of every
// 32, so a mask is read in whole vectors. Values are staged in the same order.
const int STEPS = DEPTH / 32;
const int OWN_KEYS = KEYS / KEY_WORKERS;
const int KEY_PITCH = DEPTH_CHUNKS | 4;  // Eight threads read 4 chunks of each of two lines at once.
const int VALUE_PITCH = WIDTH_CHUNKS + 1;
const int VALUE_START = KEYS * KEY_PITCH;
const int VECTORS = WIDTH / 8;  // Of a thread's outputs, numbered by (fragment, row).
shared uvec4 stage[max(VALUE_START + KEYS * VALUE_PITCH, KEY_WORKERS > 1 ? (VECTORS + 1) * THREADS : 0)];

int line_of(int key) { return key & ~30 | (key & 6) << 2 | (key & 24) >> 2; }

// A thread has two rows, eight apart.
Left queries[STEPS][2];
float scores[OWN_KEYS / 16][8];
float outputs[WIDTH / 16][8];
float largest[2];
float total[2];  // Of this thread's weights.
index_t first_query;
int key_worker;

// A thread has four elements of a row in each fragment.
#define IN_ROW(sums, row, element) sums[(element) / 4][(element) / 2 % 2 * 4 + (row) * 2 + (element) % 2]
#define FOR_ROWS(ELEMENTS) UNROLL for (int row = 0; row < 2; ++row) UNROLL for (int e = 0; e < ELEMENTS; ++e)

void stage_block() {
  FOR_OWN(KEYS, DEPTH_CHUNKS, stage[line_of(line) * KEY_PITCH + along] = next_keys[i])
  FOR_OWN(KEYS, WIDTH_CHUNKS, stage[VALUE_START + line_of(line) * VALUE_PITCH + along] = next_values[i])
  barrier();
}

void multiply_keys(int first_line) {
  UNROLL for (int j = 0; j < OWN_KEYS / 16; ++j) {
    Sums sums = NO_SUMS;
    UNROLL for (int step = 0; step < STEPS; ++step) {
      const int first = (first_line + 16 * j + quad) * KEY_PITCH + 4 * step + in_quad;
      const uvec4 upper = stage[first], lower = stage[first + 8 * KEY_PITCH];
      multiply_add(queries[step][0], right_of(uvec4(upper.xy, lower.xy)), sums);
      multiply_add(queries[step][1], right_of(uvec4(upper.zw, lower.zw)), sums);
    }
    scores[j] = elements_of(sums);
  }
}

void score(index_t first_key) {
  FOR_ROWS(OWN_KEYS / 32) {
    float eight[CHUNK];
    UNROLL for (int i = 0; i < CHUNK; ++i) eight[i] = IN_ROW(scores, row, e * CHUNK + i);
    eight = scores_of(first_query + 8 * row, quotient(first_key, CHUNK) + 4 * e + in_quad, eight);
    UNROLL for (int i = 0; i < CHUNK; ++i) IN_ROW(scores, row, e * CHUNK + i) = eight[i];
  }
  // One test for the block costs less than one for each score.
  [[dont_flatten]] if (KEY_COUNT % KEYS != 0 && first_key + OWN_KEYS > KEY_COUNT) {
    const int remaining = int(KEY_COUNT - first_key) - CHUNK * in_quad;
    FOR_ROWS(OWN_KEYS / 4) {
      IN_ROW(scores, row, e) = mix(-INFINITY, IN_ROW(scores, row, e), e / CHUNK * 32 + e % CHUNK < remaining);
    }
  }
}

void weigh() {
  float now[2] = largest;
  FOR_ROWS(OWN_KEYS / 4) now[row] = max(now[row], IN_ROW(scores, row, e));
  FOR_ROWS(2) now[row] = max(now[row], subgroupShuffleXor(now[row], 1 << e));
  UNROLL for (int row = 0; row < 2; ++row) {
    const float factor = KEY_BLOCKS == 1 ? 1.0 : weight_of(largest[row], now[row]);
    largest[row] = now[row];
    total[row] *= factor;
    UNROLL for (int e = 0; e < WIDTH / 4; ++e) IN_ROW(outputs, row, e) *= factor;
  }
  FOR_ROWS(OWN_KEYS / 4) {
    total[row] += IN_ROW(scores, row, e) = weight_of(IN_ROW(scores, row, e), largest[row]);
  }
}

void multiply_values(int first_line) {
  Sums sums[WIDTH / 16];
  UNROLL for (int j = 0; j < WIDTH / 16; ++j) sums[j] = sums_of(outputs[j]);
  UNROLL for (int k = 0; k < OWN_KEYS / 16; ++k) {
    uvec4 pairs;
    UNROLL for (int i = 0; i < 4; ++i) pairs[i] = pack_halves(vec2(scores[k][2 * i], scores[k][2 * i + 1]));
    const Left weights = left_of(pairs);
    UNROLL for (int j = 0; j < WIDTH / 16; ++j) {
      Right values;
      LOAD_RIGHT(values, stage, VALUE_START + (first_line + 16 * k) * VALUE_PITCH + 2 * j, VALUE_PITCH)
      multiply_add(weights, values, sums[j]);
    }
  }
  UNROLL for (int j = 0; j < WIDTH / 16; ++j) outputs[j] = elements_of(sums[j]);
}

vec4 vector_of_outputs(int number) {
  const int j = number / 2, first = number % 2 * 2;
  return vec4(outputs[j][first], outputs[j][first + 1], outputs[j][first + 4], outputs[j][first + 5]);
}

// A vector has two columns from each half of a fragment. Trading a pair with the neighbour gives four in a row.
void finish_vector(int number, vec4 sums, float row_total) {
  const bvec2 is_odd = bvec2((in_quad & 1) != 0);
  const vec2 received = subgroupShuffleXor(mix(sums.zw, sums.xy, is_odd), 1);
  const vec2 low = mix(sums.xy, received, is_odd), high = mix(received, sums.zw, is_odd);
  finish(first_query + 8 * (number & 1), 4 * (number >> 1) + 2 * (in_quad & 1) + (in_quad >> 1),
         float[4](low.x, low.y, high.x, high.y), row_total);
}

// The workers along the keys take the vectors in turn. There is an even number of them, so each keeps to one row.
void join_and_finish() {
  const int LAYER = THREADS / KEY_WORKERS;
  UNROLL for (int n = 0; n < VECTORS; ++n) stage[n * THREADS + thread_index()] = floatBitsToUint(vector_of_outputs(n));
  stage[VECTORS * THREADS + thread_index()] = floatBitsToUint(vec4(largest[0], total[0], largest[1], total[1]));
  barrier();

  const int place = int(uint(thread_index()) % LAYER);
  vec2 parts[KEY_WORKERS];
  float row_largest = -INFINITY, row_total = 0.0, factors[KEY_WORKERS];
  UNROLL for (int layer = 0; layer < KEY_WORKERS; ++layer) {
    const vec4 both = uintBitsToFloat(stage[VECTORS * THREADS + layer * LAYER + place]);
    parts[layer] = mix(both.xy, both.zw, bvec2((key_worker & 1) != 0));
    row_largest = max(row_largest, parts[layer].x);
  }
  UNROLL for (int layer = 0; layer < KEY_WORKERS; ++layer) {
    factors[layer] = weight_of(parts[layer].x, row_largest);
    row_total += factors[layer] * parts[layer].y;
  }
  UNROLL for (int n = 0; n < VECTORS; n += KEY_WORKERS) {
    vec4 sums = vec4(0.0);
    UNROLL for (int layer = 0; layer < KEY_WORKERS; ++layer) {
      sums += factors[layer] * uintBitsToFloat(stage[(n + key_worker) * THREADS + layer * LAYER + place]);
    }
    finish_vector(n + key_worker, sums, row_total);
  }
}

void main() {
  if (!find_own_work(group_index())) return;
  const uint worker = uint(thread_index()) / 32;
  const index_t fragment = query_block * (QUERIES / 16) + int(worker % (QUERIES / 16));
  key_worker = int(worker / (QUERIES / 16) % KEY_WORKERS);
  first_query = fragment * 16 + quad;

  if (KEY_BLOCKS > 0) fetch_block(0);
  UNROLL for (int step = 0; step < STEPS; ++step) {
    const uvec4 rows[OWN_QUERY_CHUNKS] = fetch_queries(min(fragment, QUERY_FRAGMENTS - 1), step, thread_index() & 31);
    queries[step][0] = left_of(uvec4(rows[0].x, rows[1].x, rows[0].y, rows[1].y));
    queries[step][1] = left_of(uvec4(rows[0].z, rows[1].z, rows[0].w, rows[1].w));
  }
  largest = float[2](-INFINITY, -INFINITY);
  total = float[2](0.0, 0.0);
  FOR_ROWS(WIDTH / 4) IN_ROW(outputs, row, e) = 0.0;

  stage_block();
  [[dont_unroll]] for (index_t block = 0; block < KEY_BLOCKS; ++block) {
    if (KEY_BLOCKS != 1) fetch_block(block + 1);
    multiply_keys(key_worker * OWN_KEYS);
    score(block * KEYS + key_worker * OWN_KEYS);
    weigh();
    multiply_values(key_worker * OWN_KEYS);
    if (KEY_BLOCKS == 1) break;
    barrier();
    stage_block();
  }

  FOR_ROWS(2) total[row] += subgroupShuffleXor(total[row], 1 << e);
#if KEY_WORKERS > 1
  barrier();
  join_and_finish();
#else
  UNROLL for (int n = 0; n < VECTORS; ++n) finish_vector(n, vector_of_outputs(n), total[n % 2]);
#endif
}
