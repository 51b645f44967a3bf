// Attention by multiply-adds, in fp32.
//
// A TEAM of threads has four queries. Each member holds a share of the depth of all four, and of their outputs, so one
// load of a key feeds sixteen multiply-adds. The softmax of query m belongs to member m, which keeps query m ^ s in its
// slot s. So whatever concerns slot s is traded with member m ^ s, and no register is chosen at run time.
//
// KEY_WORKERS share out each block of keys, in runs of SCORES, and join their results at the end.
const int DEPTH_SHARE = DEPTH_CHUNKS / TEAM;
const int WIDTH_SHARE = WIDTH_CHUNKS / TEAM;
const int LAYER = THREADS / KEY_WORKERS;
const int VALUE_START = KEYS * DEPTH_CHUNKS;
shared vec4 stage[max(VALUE_START + KEYS * WIDTH_CHUNKS, WIDTH_SHARE * THREADS)];

#define member (thread_index() & TEAM - 1)
#define place int(uint(thread_index()) % LAYER)
#define key_worker int(uint(thread_index()) / LAYER)
#define FOR_SLOTS UNROLL for (int slot = 0; slot < 4; ++slot)

vec4 queries[4][DEPTH_SHARE];
vec4 outputs[4][WIDTH_SHARE];
index_t own_query;
float largest, total;

float traded(float own, int slot) { return slot == 0 ? own : subgroupShuffleXor(own, slot); }

void stage_block() {
  FOR_OWN(KEYS, DEPTH_CHUNKS, stage[own] = uintBitsToFloat(next_keys[i]))
  FOR_OWN(KEYS, WIDTH_CHUNKS, stage[VALUE_START + own] = uintBitsToFloat(next_values[i]))
  barrier();
}

float product_with_key(int line) {
  vec4 parts = vec4(0.0);
  UNROLL for (int i = 0; i < DEPTH_SHARE; ++i) {
    const vec4 key = stage[line * DEPTH_CHUNKS + i * TEAM + member];
    UNROLL for (int lane = 0; lane < 4; ++lane) FOR_SLOTS parts[slot] = fma(queries[slot][i][lane], key[lane], parts[slot]);
  }
  const float sum = parts[0] + traded(parts[1], 1) + (traded(parts[2], 2) + traded(parts[3], 3));
  return TEAM == 4 ? sum : sum + subgroupShuffleXor(sum, 4);
}

void add_value(int line, float own_weight) {
  vec4 weights;
  FOR_SLOTS weights[slot] = traded(own_weight, slot);
  UNROLL for (int i = 0; i < WIDTH_SHARE; ++i) {
    const vec4 value = stage[VALUE_START + line * WIDTH_CHUNKS + i * TEAM + member];
    FOR_SLOTS outputs[slot][i] = fma(vec4(weights[slot]), value, outputs[slot][i]);
  }
  total += own_weight;
}

void raise_largest(float now) {
  const float own_factor = weight_of(largest, now);
  largest = now;
  total *= own_factor;
  FOR_SLOTS {
    const float factor = traded(own_factor, slot);
    UNROLL for (int i = 0; i < WIDTH_SHARE; ++i) outputs[slot][i] *= factor;
  }
}

void attend_to_run(index_t block, int run) {
  float scores[SCORES];
  UNROLL for (int i = 0; i < SCORES; ++i) scores[i] = product_with_key(run * SCORES + i);
  scores = scores_of(own_query, block * (KEYS / SCORES) + run, scores);
  float now = largest;
  UNROLL for (int i = 0; i < SCORES; ++i) now = max(now, scores[i]);
  raise_largest(now);
  UNROLL for (int i = 0; i < SCORES; ++i) add_value(run * SCORES + i, weight_of(scores[i], largest));
}

// Afterwards all workers weigh against the same score, and know the whole total.
void join_softmaxes() {
  stage[thread_index()].xy = vec2(largest, total);
  barrier();
  float row_largest = -INFINITY;
  UNROLL for (int layer = 0; layer < KEY_WORKERS; ++layer) row_largest = max(row_largest, stage[layer * LAYER + place].x);
  raise_largest(row_largest);
  total = 0.0;
  UNROLL for (int layer = 0; layer < KEY_WORKERS; ++layer) {
    const vec2 part = stage[layer * LAYER + place].xy;
    total += part.y * weight_of(part.x, row_largest);
  }
  barrier();
}

// The workers take a slot's vectors in turn.
void finish_slot(int slot) {
  UNROLL for (int i = 0; i < WIDTH_SHARE; ++i) stage[i * THREADS + thread_index()] = outputs[slot][i];
  const float row_total = traded(total, slot);
  barrier();
  [[dont_unroll]] for (int i = key_worker; i < WIDTH_SHARE; i += KEY_WORKERS) {
    vec4 sum = stage[i * THREADS + place];
    UNROLL for (int layer = 1; layer < KEY_WORKERS; ++layer) sum += stage[i * THREADS + layer * LAYER + place];
    finish(own_query ^ slot, i * TEAM + member, float[4](sum.x, sum.y, sum.z, sum.w), row_total);
  }
  barrier();
}

void main() {
  if (!find_own_work(group_index())) return;
  own_query = query_block * QUERIES + int(uint(place) / TEAM) * 4 + (member & 3);
  if (KEY_BLOCKS > 0) fetch_block(0);
  FOR_SLOTS {
    const uvec4 share[DEPTH_SHARE] = fetch_queries(min(own_query ^ slot, QUERY_COUNT - 1), 0, member);
    UNROLL for (int i = 0; i < DEPTH_SHARE; ++i) queries[slot][i] = uintBitsToFloat(share[i]);
    UNROLL for (int i = 0; i < WIDTH_SHARE; ++i) outputs[slot][i] = vec4(0.0);
  }
  largest = -INFINITY;
  total = 0.0;

  [[dont_unroll]] for (index_t block = 0; block < KEY_BLOCKS; ++block) {
    stage_block();
    if (KEY_BLOCKS != 1) fetch_block(block + 1);
    [[dont_unroll]] for (int first = 0; first < KEYS / SCORES; first += KEY_WORKERS) attend_to_run(block, first + key_worker);
    barrier();
  }
  if (KEY_WORKERS > 1) join_softmaxes();
  FOR_SLOTS finish_slot(slot);
}
