// FlashAttention in fp16 on matrix units. In any known layout, scores become weights without leaving their registers.
// score_order.h explains how. In an opaque one they pass through shared memory, a fragment at a time.
//
// A subgroup has one fragment of queries. When there are few queries, KEY_SLICES subgroups have the same ones. Each then
// takes a part of every block of keys, and they join their results at the end.
#include "kernels/attention/online_softmax.glsl"
#include "kernels/codegen/mma.glsl"

#pragma parameter int KEY_SLICES
#pragma parameter size KEY_COUNT, QUERY_FRAGMENTS
#pragma parameter int KEY_PITCH, VALUE_PITCH, VALUE_START, SHARED_CHUNKS  // As layout.h describes.
#pragma parameter int STEP                        // The channels of which a lane takes whole chunks.
#pragma parameter bool IS_SYMMETRIC               // Lanes can take chunks of the keys as they do of the queries.
#pragma parameter int KEY_LANE_MASK               // The bits in which the lanes differ that share a query.
#pragma parameter int GATHER_MASK                 // The one of those, if any, whose two lanes need each other's weights.
#pragma parameter text KEY_LINE, VALUE_LINE       // Where `key` lies in shared memory, within a pair of fragments.
#pragma parameter text LANE_CHANNEL, OWN_CHANNEL  // These add up to the channel of this lane's output `i` of a row.
#pragma parameter int SWAP_MASK, SWAP_PLACE       // The lane bit, if any, that is bit 1 or 2 of that, and which of them.

const int STEPS = KEY_SIZE / HEAD_SLICES / STEP;
const int STEP_DEPTH = STEP / MMA_K;                    // In instructions.
const int LANE_CHUNKS = STEP_DEPTH * LEFT_DEPTH / CHUNK;  // Of a step of a query.
const int KEY_LANES = MMA_N / SUM_COLUMNS;
const int SLICE_KEYS = KEYS / KEY_SLICES;
const int ROW_SCORES = SLICE_KEYS / KEY_LANES;  // This and the next three are of one lane.
const int OWN_SCORES = SUM_ROWS * ROW_SCORES;
const int ROW_OUTPUTS = VALUE_SIZE / HEAD_SLICES / KEY_LANES;
const int OUTPUT_FRAGMENTS = ROW_OUTPUTS / SUM_COLUMNS;
const int VECTORS = SUM_ROWS * ROW_OUTPUTS / 4;  // Of four outputs. The rows take turns.
shared uvec4 tiles[SHARED_CHUNKS];

Left queries[STEPS][STEP_DEPTH];
float scores[OWN_SCORES];
// The outputs are floats between products, and matrices during them. Converting an opaque layout is not free, so there
// they stay matrices until the end.
float outputs[SUM_ROWS * ROW_OUTPUTS];
Sums output_sums[OUTPUT_FRAGMENTS];
float largest[SUM_ROWS];
float total[SUM_ROWS];  // Of this thread's weights.
index_t first_query;
int key_slice, head_slice;

#define SCORE(row, e) scores[(row) * ROW_SCORES + (e)]
#define OUTPUT(row, e) outputs[(row) * ROW_OUTPUTS + (e)]
#define FOR_ROWS(ELEMENTS) UNROLL for (int row = 0; row < SUM_ROWS; ++row) UNROLL for (int e = 0; e < ELEMENTS; ++e)

index_t query_of(int row) { return first_query + row * (MMA_M / SUM_ROWS); }
int key_line(int key) { return key & -2 * MMA_N | KEY_LINE; }
int value_line(int key) { return key & -2 * MMA_N | VALUE_LINE; }

void store_keys() { FOR_OWN(KEYS, KEY_CHUNKS, tiles[key_line(line) * KEY_PITCH + along] = next_keys[i]) }
void store_values() {
  FOR_OWN(KEYS, VALUE_CHUNKS, tiles[VALUE_START + value_line(line) * VALUE_PITCH + along] = next_values[i])
}

void load_queries(index_t fragment) {
  const int K_LANES = MMA_K / LEFT_DEPTH;
  UNROLL for (int step = 0; step < STEPS; ++step) {
    const uvec4 chunks[OWN_QUERY_CHUNKS] = fetch_queries(min(fragment, QUERY_FRAGMENTS - 1), head_slice * STEPS + step,
                                                         LEFT_M_LANE * K_LANES + LEFT_K_LANE);
    UNROLL for (int h = 0; h < STEP_DEPTH; ++h) {
      uint words[LEFT_WORDS];
      UNROLL for (int w = 0; w < LEFT_WORDS; ++w) {
        words[w] = WORD_OF(chunks, (w % LEFT_ROWS * STEP_DEPTH + h) * (LEFT_DEPTH / 2) + w / LEFT_ROWS);
      }
      queries[step][h] = left_of(words);
    }
  }
}

// One step of a fragment of keys, which starts at that chunk of shared memory.
void multiply_step(int step, int first, inout Sums sums) {
#if IS_SYMMETRIC
  uvec4 chunks[RIGHT_COLUMNS * LANE_CHUNKS];
  UNROLL for (int i = 0; i < RIGHT_COLUMNS * LANE_CHUNKS; ++i) {
    const int line = RIGHT_N_LANE + i / LANE_CHUNKS * (MMA_N / RIGHT_COLUMNS);
    chunks[i] = tiles[first + line * KEY_PITCH + RIGHT_K_LANE * LANE_CHUNKS + i % LANE_CHUNKS];
  }
  UNROLL for (int h = 0; h < STEP_DEPTH; ++h) {
    const int ROW_WORDS = RIGHT_DEPTH / 2;
    uint words[RIGHT_WORDS];
    UNROLL for (int w = 0; w < RIGHT_WORDS; ++w) {
      words[w] = WORD_OF(chunks, (w / ROW_WORDS * STEP_DEPTH + h) * ROW_WORDS + w % ROW_WORDS);
    }
    multiply_add(queries[step][h], right_of(words), sums);
  }
#else
  Right keys;
  LOAD_RIGHT(keys, tiles, first, KEY_PITCH, true)
  multiply_add(queries[step][0], keys, sums);
#endif
}

void multiply_keys() {
  Sums sums[SLICE_KEYS / MMA_N];
  UNROLL for (int j = 0; j < SLICE_KEYS / MMA_N; ++j) {
    const int first = (key_slice * SLICE_KEYS + j * MMA_N) * KEY_PITCH + head_slice * (KEY_CHUNKS / HEAD_SLICES);
    sums[j] = no_sums();
    UNROLL for (int step = 0; step < STEPS; ++step) multiply_step(step, first + step * (STEP / CHUNK), sums[j]);
  }
  UNROLL for (int j = 0; j < SLICE_KEYS / MMA_N; ++j) {
    const float elements[SUM_ELEMENTS] = elements_of(sums[j]);
    FOR_ROWS(SUM_COLUMNS) SCORE(row, j * SUM_COLUMNS + e) = elements[row * SUM_COLUMNS + e];
  }
}

void score(index_t first_key) {
  FOR_ROWS(ROW_SCORES / SCORES) {
    float run[SCORES];
    UNROLL for (int i = 0; i < SCORES; ++i) run[i] = SCORE(row, e * SCORES + i);
    run = scores_of(query_of(row), quotient(first_key, SCORES) + KEY_LANES * e + SUM_N_LANE, run);
    UNROLL for (int i = 0; i < SCORES; ++i) SCORE(row, e * SCORES + i) = run[i];
  }
  // One test for the block costs less than one for each score.
  [[dont_flatten]] if (KEY_COUNT % KEYS != 0 && first_key + SLICE_KEYS > KEY_COUNT) {
    const int remaining = int(KEY_COUNT - first_key) - SCORES * SUM_N_LANE;
    FOR_ROWS(ROW_SCORES) {
      SCORE(row, e) = mix(-INFINITY, SCORE(row, e), e / SCORES * (SCORES * KEY_LANES) + e % SCORES < remaining);
    }
  }
}

void unpack_outputs() {
  UNROLL for (int j = 0; j < OUTPUT_FRAGMENTS; ++j) {
    const float elements[SUM_ELEMENTS] = elements_of(output_sums[j]);
    FOR_ROWS(SUM_COLUMNS) OUTPUT(row, j * SUM_COLUMNS + e) = elements[row * SUM_COLUMNS + e];
  }
}

#if IS_OPAQUE
void clear_outputs() { UNROLL for (int j = 0; j < OUTPUT_FRAGMENTS; ++j) output_sums[j] = no_sums(); }

// A lane has only one row.
void scale_outputs(int row, float factor) {
  const Sums factors = rows_filled_with(factor);
  UNROLL for (int j = 0; j < OUTPUT_FRAGMENTS; ++j) output_sums[j] = output_sums[j] * factors;
}
#else
void clear_outputs() { FOR_ROWS(ROW_OUTPUTS) OUTPUT(row, e) = 0.0; }
void scale_outputs(int row, float factor) { UNROLL for (int e = 0; e < ROW_OUTPUTS; ++e) OUTPUT(row, e) *= factor; }

void pack_outputs() {
  float elements[SUM_ELEMENTS];
  UNROLL for (int j = 0; j < OUTPUT_FRAGMENTS; ++j) {
    FOR_ROWS(SUM_COLUMNS) elements[row * SUM_COLUMNS + e] = OUTPUT(row, j * SUM_COLUMNS + e);
    output_sums[j] = sums_of(elements);
  }
}
#endif

void weigh() {
  float now[SUM_ROWS] = largest;
  FOR_ROWS(ROW_SCORES) now[row] = max(now[row], SCORE(row, e));
  FOR_ROWS(1) FOR_LANE_BITS(KEY_LANE_MASK, now[row] = max(now[row], shuffle_xor(now[row], bit)))
  UNROLL for (int row = 0; row < SUM_ROWS; ++row) {
    const float factor = KEY_BLOCKS == 1 ? 1.0 : weight_of(largest[row], now[row]);
    largest[row] = now[row];
    total[row] *= factor;
    if (KEY_BLOCKS != 1) scale_outputs(row, factor);
  }
  FOR_ROWS(ROW_SCORES) total[row] += SCORE(row, e) = weight_of(SCORE(row, e), largest[row]);
}

// Of the keys that instruction `k` takes.
Left weights_of(int k) {
  const int OWN_WORDS = GATHER_MASK == 0 ? LEFT_WORDS : LEFT_WORDS / 2;
  uint words[LEFT_WORDS];
  UNROLL for (int w = 0; w < OWN_WORDS; ++w) {
    const int e = 2 * ((k * OWN_WORDS + w) / LEFT_ROWS);
    words[w] = pack_halves(vec2(SCORE(w % LEFT_ROWS, e), SCORE(w % LEFT_ROWS, e + 1)));
#if GATHER_MASK
    const uvec2 both = uvec2(words[w], shuffle_xor(words[w], GATHER_MASK));
    const uvec2 in_order = (own_lane & GATHER_MASK) == 0 ? both : both.yx;
    words[w] = in_order.x;
    words[OWN_WORDS + w] = in_order.y;
#endif
  }
  return left_of(words);
}

void multiply_values() {
#if !IS_OPAQUE
  pack_outputs();
#endif
  UNROLL for (int k = 0; k < SLICE_KEYS / MMA_K; ++k) {
    const int first =
        VALUE_START + (key_slice * SLICE_KEYS + k * MMA_K) * VALUE_PITCH + head_slice * (VALUE_CHUNKS / HEAD_SLICES);
    const Left weights = weights_of(k);
    UNROLL for (int j = 0; j < OUTPUT_FRAGMENTS; ++j) {
      Right values;
      LOAD_RIGHT(values, tiles, first + j * (MMA_N / CHUNK), VALUE_PITCH, false)
      multiply_add(weights, values, output_sums[j]);
    }
  }
  if (IS_OPAQUE == 0) unpack_outputs();
}

vec4 vector_of_outputs(int number) {
  const int row = number % SUM_ROWS, e = number / SUM_ROWS * 4;
  return vec4(OUTPUT(row, e), OUTPUT(row, e + 1), OUTPUT(row, e + 2), OUTPUT(row, e + 3));
}

void finish_vector(int number, vec4 sums, float row_total) {
  int i = int(uint(number) / SUM_ROWS * 4);
#if SWAP_MASK
  // Two lanes each have half of two vectors of neighbours. Swapping a pair gives each a whole one.
  const bvec2 is_second = bvec2((own_lane & SWAP_MASK) != 0);
  const vec2 received = shuffle_xor(mix(sums.zw, sums.xy, is_second), SWAP_MASK);
  sums = vec4(mix(sums.xy, received, is_second), mix(received, sums.zw, is_second));
  if (SWAP_PLACE == 1) sums = sums.xzyw;
  if (is_second.x) i += 2;
#endif
  const int channel = head_slice * (VALUE_SIZE / HEAD_SLICES) + int(uint(i) / SUM_COLUMNS) * MMA_N + OWN_CHANNEL;
  finish(query_of(number & SUM_ROWS - 1), channel + LANE_CHANNEL >> 2, float[4](sums.x, sums.y, sums.z, sums.w),
         row_total);
}

// Joins the slices' softmaxes. The vectors are dealt out to the slices in turn. There is an even number of slices, so
// each gets vectors of only one of a thread's rows.
void join_and_finish() {
  const int SLICE_THREADS = THREADS / KEY_SLICES, LAST = SUM_ROWS - 1;
  UNROLL for (int n = 0; n < VECTORS; ++n) tiles[n * THREADS + thread_index()] = floatBitsToUint(vector_of_outputs(n));
  tiles[VECTORS * THREADS + thread_index()] = floatBitsToUint(vec4(largest[0], total[0], largest[LAST], total[LAST]));
  barrier();

  const int place = int(uint(thread_index()) % SLICE_THREADS);
  vec2 parts[KEY_SLICES];
  float row_largest = -INFINITY, row_total = 0.0, factors[KEY_SLICES];
  UNROLL for (int slice = 0; slice < KEY_SLICES; ++slice) {
    const vec4 both = uintBitsToFloat(tiles[VECTORS * THREADS + slice * SLICE_THREADS + place]);
    parts[slice] = mix(both.xy, both.zw, bvec2((key_slice & 1) != 0));
    row_largest = max(row_largest, parts[slice].x);
  }
  UNROLL for (int slice = 0; slice < KEY_SLICES; ++slice) {
    factors[slice] = weight_of(parts[slice].x, row_largest);
    row_total += factors[slice] * parts[slice].y;
  }
  UNROLL for (int n = 0; n < VECTORS; n += KEY_SLICES) {
    vec4 sums = vec4(0.0);
    UNROLL for (int slice = 0; slice < KEY_SLICES; ++slice) {
      sums += factors[slice] * uintBitsToFloat(tiles[(n + key_slice) * THREADS + slice * SLICE_THREADS + place]);
    }
    finish_vector(n + key_slice, sums, row_total);
  }
}

#if HEAD_SLICES > 1
#include "kernels/attention/head_slices.glsl"

void attend() {
  [[dont_unroll]] for (index_t block = first_block; block < end_block; ++block) {
    bring_keys(block);
    multiply_keys();
    add_head_slices(scores);
    bring_values(block);
    score(block * KEYS);
    weigh();
    multiply_values();
    barrier();
  }
}
#else
void store_block() {
  store_keys();
  store_values();
  barrier();
}

void attend() {
  store_block();
  [[dont_unroll]] for (index_t block = first_block; block < end_block; ++block) {
    if (KEY_BLOCKS != 1) fetch_block(block + 1);
    multiply_keys();
    score(block * KEYS + key_slice * SLICE_KEYS);
    weigh();
    multiply_values();
    if (KEY_BLOCKS == 1) break;
    barrier();
    store_block();
  }
}
#endif

void main() {
  if (!find_own_work(group_index())) return;
  const index_t fragment = query_block * (QUERIES / MMA_M) + int(own_subgroup % (QUERIES / MMA_M));
  key_slice = int(own_subgroup / (QUERIES / MMA_M) % KEY_SLICES);
  head_slice = int(own_subgroup / (QUERIES / MMA_M) % HEAD_SLICES);
  first_query = fragment * MMA_M + SUM_M_LANE;

  if (KEY_BLOCKS > 0) fetch_block(first_block);
  load_queries(fragment);
  FOR_ROWS(1) largest[row] = -INFINITY, total[row] = 0.0;
  clear_outputs();
  attend();
  if (IS_OPAQUE != 0) unpack_outputs();

  FOR_ROWS(1) FOR_LANE_BITS(KEY_LANE_MASK, total[row] += shuffle_xor(total[row], bit))
#if KEY_SLICES > 1
  barrier();
  join_and_finish();
#else
  UNROLL for (int n = 0; n < VECTORS; ++n) finish_vector(n, vector_of_outputs(n), total[n % SUM_ROWS]);
#endif
}
