// Attention where fragments have the quad layout: scores become weights without leaving their registers.
//
// A quad shares a query. Keys are staged in an order that gives each of its threads 8 neighbouring ones out of every
// 32, so a mask is read in whole vectors. Values are staged in the same order.
const int STEPS = DEPTH / 32;
const int KEY_PITCH = DEPTH_CHUNKS | 4;  // Eight threads read 4 chunks of each of two lines at once.
const int VALUE_PITCH = WIDTH_CHUNKS + 1;
const int VALUE_START = KEYS * KEY_PITCH;
shared uvec4 stage[VALUE_START + KEYS * VALUE_PITCH];

int line_of(int key) { return key & ~30 | (key & 6) << 2 | (key & 24) >> 2; }

// A thread has two rows, eight apart.
uvec4 queries[STEPS][2];
float scores[KEYS / 16][8];
float outputs[WIDTH / 16][8];
float largest[2];
float total[2];  // Of this thread's weights.
index_t first_query;

// Of the 8 elements that a thread has of one row in two neighbouring fragments.
#define IN_ROW(sums, row, pair, element) sums[2 * pair + element / 4][element / 2 % 2 * 4 + row * 2 + element % 2]

void stage_block() {
  FOR_OWN(KEYS, DEPTH_CHUNKS, stage[line_of(line) * KEY_PITCH + along] = next_keys[i])
  FOR_OWN(KEYS, WIDTH_CHUNKS, stage[VALUE_START + line_of(line) * VALUE_PITCH + along] = next_values[i])
  barrier();
}

void multiply_keys() {
  UNROLL for (int j = 0; j < KEYS / 16; ++j) {
    UNROLL for (int i = 0; i < 8; ++i) scores[j][i] = 0.0;
    UNROLL for (int step = 0; step < STEPS; ++step) {
      const int first = (16 * j + quad) * KEY_PITCH + 4 * step + in_quad;
      const uvec4 upper = stage[first], lower = stage[first + 8 * KEY_PITCH];
      multiply_add(queries[step][0], uvec4(upper.xy, lower.xy), scores[j]);
      multiply_add(queries[step][1], uvec4(upper.zw, lower.zw), scores[j]);
    }
  }
}

void weigh(index_t block, int row) {
  float now = largest[row];
  UNROLL for (int pair = 0; pair < KEYS / 32; ++pair) {
    float eight[CHUNK];
    UNROLL for (int e = 0; e < CHUNK; ++e) eight[e] = IN_ROW(scores, row, pair, e);
    eight = scores_of(first_query + 8 * row, block * (KEYS / CHUNK) + 4 * pair + in_quad, eight);
    UNROLL for (int e = 0; e < CHUNK; ++e) now = max(now, IN_ROW(scores, row, pair, e) = eight[e]);
  }
  now = max(now, subgroupShuffleXor(now, 1));
  now = max(now, subgroupShuffleXor(now, 2));

  const float reference = reference_for(now);
  const float factor = exp(largest[row] - reference);
  largest[row] = now;
  total[row] *= factor;
  UNROLL for (int pair = 0; pair < KEYS / 32; ++pair) {
    UNROLL for (int e = 0; e < CHUNK; ++e) {
      total[row] += IN_ROW(scores, row, pair, e) = exp(IN_ROW(scores, row, pair, e) - reference);
    }
  }
  UNROLL for (int pair = 0; pair < WIDTH / 32; ++pair) {
    UNROLL for (int e = 0; e < CHUNK; ++e) IN_ROW(outputs, row, pair, e) *= factor;
  }
}

void multiply_values() {
  UNROLL for (int k = 0; k < KEYS / 16; ++k) {
    uvec4 weights;
    UNROLL for (int i = 0; i < 4; ++i) weights[i] = pack_halves(vec2(scores[k][2 * i], scores[k][2 * i + 1]));
    UNROLL for (int j = 0; j < WIDTH / 16; ++j) {
      uvec4 values;
      LOAD_RIGHT(values, stage, VALUE_START + 16 * k * VALUE_PITCH + 2 * j, VALUE_PITCH)
      multiply_add(weights, values, outputs[j]);
    }
  }
}

// A thread has two columns of each of four chunks. Transposing within the quad gives it one whole chunk.
void finish_row(int row) {
  total[row] += subgroupShuffleXor(total[row], 1);
  total[row] += subgroupShuffleXor(total[row], 2);
  UNROLL for (int pair = 0; pair < WIDTH / 32; ++pair) {
    float eight[CHUNK];
    UNROLL for (int e = 0; e < CHUNK; ++e) eight[e] = IN_ROW(outputs, row, pair, e);
    UNROLL for (int bit = 1; bit <= 2; ++bit) {
      const bool is_upper = (in_quad & bit) != 0;
      UNROLL for (int e = 0; e < CHUNK; ++e) {
        if ((e & 2 * bit) != 0) continue;
        const float received = subgroupShuffleXor(is_upper ? eight[e] : eight[e + 2 * bit], bit);
        eight[e + 2 * bit] = is_upper ? eight[e + 2 * bit] : received;
        eight[e] = is_upper ? received : eight[e];
      }
    }
    finish(first_query + 8 * row, 4 * pair + in_quad, eight, total[row]);
  }
}

void main() {
  if (!find_own_work(group_index())) return;
  const index_t worker = query_block * (THREADS / 32) + (thread_index() >> 5);
  first_query = worker * 16 + quad;

  if (KEY_BLOCKS > 0) fetch_block(0);
  UNROLL for (int step = 0; step < STEPS; ++step) {
    const uvec4 rows[OWN_QUERY_CHUNKS] = fetch_queries(min(worker, WORKER_BLOCKS - 1), step, thread_index() & 31);
    queries[step][0] = uvec4(rows[0].x, rows[1].x, rows[0].y, rows[1].y);
    queries[step][1] = uvec4(rows[0].z, rows[1].z, rows[0].w, rows[1].w);
  }
  UNROLL for (int row = 0; row < 2; ++row) {
    largest[row] = -INFINITY;
    total[row] = 0.0;
    UNROLL for (int e = 0; e < WIDTH / 4; ++e) IN_ROW(outputs, row, (e / 8), (e % 8)) = 0.0;
  }

  stage_block();
  [[dont_unroll]] for (index_t block = 0; block < KEY_BLOCKS; ++block) {
    if (KEY_BLOCKS != 1) fetch_block(block + 1);
    multiply_keys();
    UNROLL for (int row = 0; row < 2; ++row) weigh(block, row);
    multiply_values();
    if (KEY_BLOCKS == 1) break;
    barrier();
    stage_block();
  }
  UNROLL for (int row = 0; row < 2; ++row) finish_row(row);
}
