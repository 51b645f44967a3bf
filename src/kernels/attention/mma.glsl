// FlashAttention in fp16 on matrix units with the MMA layout: scores become weights without leaving their registers.
//
// A subgroup has 16 queries. When there are few queries, KEY_SLICES subgroups have the same ones. Each then takes a
// part of every block of keys, and they join their results at the end.
//
// The four lanes of a quad share a query. Keys lie in shared memory in an order that gives each lane 8 neighbouring
// keys out of every 32, so that it reads a mask in whole vectors. Values lie in the same order.
#include "kernels/attention/online_softmax.glsl"
#include "kernels/codegen/mma.glsl"

#pragma parameter int KEY_SLICES
#pragma parameter size KEY_COUNT, QUERY_FRAGMENTS
#pragma parameter int KEY_PITCH, VALUE_PITCH, VALUE_START, SHARED_CHUNKS  // As layout.h describes.

const int K_STEPS = KEY_SIZE / 32;
const int OWN_KEYS = KEYS / KEY_SLICES;
const int VECTORS = VALUE_SIZE / 8;  // Of four outputs, that a thread has. They are numbered by (fragment, row).
shared uvec4 tiles[SHARED_CHUNKS];

// Where a key of the block lies in shared memory: bits 1-2 of its number change places with bits 3-4.
int line_of(int key) { return key & ~30 | (key & 6) << 2 | (key & 24) >> 2; }

// A thread has two rows, eight apart.
Left queries[K_STEPS][2];
float scores[OWN_KEYS / 16][8];
float outputs[VALUE_SIZE / 16][8];
float largest[2];
float total[2];  // Of this thread's weights.
index_t first_query;
int key_slice;

// A thread has four elements of a row in each fragment.
#define IN_ROW(sums, row, element) sums[(element) / 4][(element) / 2 % 2 * 4 + (row) * 2 + (element) % 2]
#define FOR_ROWS(ELEMENTS) UNROLL for (int row = 0; row < 2; ++row) UNROLL for (int e = 0; e < ELEMENTS; ++e)

void store_block() {
  FOR_OWN(KEYS, KEY_CHUNKS, tiles[line_of(line) * KEY_PITCH + along] = next_keys[i])
  FOR_OWN(KEYS, VALUE_CHUNKS, tiles[VALUE_START + line_of(line) * VALUE_PITCH + along] = next_values[i])
  barrier();
}

void multiply_keys(int first_line) {
  UNROLL for (int j = 0; j < OWN_KEYS / 16; ++j) {
    Sums sums = NO_SUMS;
    UNROLL for (int step = 0; step < K_STEPS; ++step) {
      const int first = (first_line + 16 * j + quad) * KEY_PITCH + 4 * step + in_quad;
      const uvec4 upper = tiles[first], lower = tiles[first + 8 * KEY_PITCH];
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
    UNROLL for (int e = 0; e < VALUE_SIZE / 4; ++e) IN_ROW(outputs, row, e) *= factor;
  }
  FOR_ROWS(OWN_KEYS / 4) {
    total[row] += IN_ROW(scores, row, e) = weight_of(IN_ROW(scores, row, e), largest[row]);
  }
}

void multiply_values(int first_line) {
  Sums sums[VALUE_SIZE / 16];
  UNROLL for (int j = 0; j < VALUE_SIZE / 16; ++j) sums[j] = sums_of(outputs[j]);
  UNROLL for (int k = 0; k < OWN_KEYS / 16; ++k) {
    uvec4 pairs;
    UNROLL for (int i = 0; i < 4; ++i) pairs[i] = pack_halves(vec2(scores[k][2 * i], scores[k][2 * i + 1]));
    const Left weights = left_of(pairs);
    UNROLL for (int j = 0; j < VALUE_SIZE / 16; ++j) {
      Right values;
      LOAD_RIGHT(values, tiles, VALUE_START + (first_line + 16 * k) * VALUE_PITCH + 2 * j, VALUE_PITCH)
      multiply_add(weights, values, sums[j]);
    }
  }
  UNROLL for (int j = 0; j < VALUE_SIZE / 16; ++j) outputs[j] = elements_of(sums[j]);
}

vec4 vector_of_outputs(int number) {
  const int j = number / 2, first = number % 2 * 2;
  return vec4(outputs[j][first], outputs[j][first + 1], outputs[j][first + 4], outputs[j][first + 5]);
}

// A vector has two columns from each half of a fragment. Swapping a pair with the next lane gives four neighbours.
void finish_vector(int number, vec4 sums, float row_total) {
  const bvec2 is_odd = bvec2((in_quad & 1) != 0);
  const vec2 received = subgroupShuffleXor(mix(sums.zw, sums.xy, is_odd), 1);
  const vec2 low = mix(sums.xy, received, is_odd), high = mix(received, sums.zw, is_odd);
  finish(first_query + 8 * (number & 1), 4 * (number >> 1) + 2 * (in_quad & 1) + (in_quad >> 1),
         float[4](low.x, low.y, high.x, high.y), row_total);
}

// Joins the slices' softmaxes. The vectors are dealt out to the slices in turn. There is an even number of slices, so
// each gets vectors of only one of a thread's two rows.
void join_and_finish() {
  const int SLICE_THREADS = THREADS / KEY_SLICES;
  UNROLL for (int n = 0; n < VECTORS; ++n) tiles[n * THREADS + thread_index()] = floatBitsToUint(vector_of_outputs(n));
  tiles[VECTORS * THREADS + thread_index()] = floatBitsToUint(vec4(largest[0], total[0], largest[1], total[1]));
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

void main() {
  if (!find_own_work(group_index())) return;
  const uint subgroup = uint(thread_index()) / 32;
  const index_t fragment = query_block * (QUERIES / 16) + int(subgroup % (QUERIES / 16));
  key_slice = int(subgroup / (QUERIES / 16) % KEY_SLICES);
  first_query = fragment * 16 + quad;

  if (KEY_BLOCKS > 0) fetch_block(0);
  UNROLL for (int step = 0; step < K_STEPS; ++step) {
    const uvec4 rows[OWN_QUERY_CHUNKS] = fetch_queries(min(fragment, QUERY_FRAGMENTS - 1), step, thread_index() & 31);
    queries[step][0] = left_of(uvec4(rows[0].x, rows[1].x, rows[0].y, rows[1].y));
    queries[step][1] = left_of(uvec4(rows[0].z, rows[1].z, rows[0].w, rows[1].w));
  }
  largest = float[2](-INFINITY, -INFINITY);
  total = float[2](0.0, 0.0);
  FOR_ROWS(VALUE_SIZE / 4) IN_ROW(outputs, row, e) = 0.0;

  store_block();
  [[dont_unroll]] for (index_t block = 0; block < KEY_BLOCKS; ++block) {
    if (KEY_BLOCKS != 1) fetch_block(block + 1);
    multiply_keys(key_slice * OWN_KEYS);
    score(block * KEYS + key_slice * OWN_KEYS);
    weigh();
    multiply_values(key_slice * OWN_KEYS);
    if (KEY_BLOCKS == 1) break;
    barrier();
    store_block();
  }

  FOR_ROWS(2) total[row] += subgroupShuffleXor(total[row], 1 << e);
#if KEY_SLICES > 1
  barrier();
  join_and_finish();
#else
  UNROLL for (int n = 0; n < VECTORS; ++n) finish_vector(n, vector_of_outputs(n), total[n % 2]);
#endif
}
