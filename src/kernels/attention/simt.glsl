// FlashAttention by fp32 multiply-adds.
//
// QUERY_LANES neighbouring lanes have SLOTS queries together. Each lane holds a share of the channels of all of them,
// and of their outputs, so one load of a key feeds 4 * SLOTS multiply-adds. Lane m runs the softmax of query m, and
// keeps its share of query m ^ s in its slot s. So whatever concerns slot s is shuffled to or from lane m ^ s, and
// every index into registers is a constant.
//
// The workgroup is KEY_SLICES such sets of threads, all with the same queries. Each takes a part of every block of
// keys, in runs of SCORES, and they join their results at the end.
#include "kernels/attention/online_softmax.glsl"

#pragma parameter int QUERY_LANES  // 4 or 8.
#pragma parameter int SLOTS        // 4, 2 or 1.
#pragma parameter int KEY_SLICES
#pragma parameter size QUERY_COUNT
#pragma parameter int KEY_PITCH, VALUE_PITCH, VALUE_START, SHARED_CHUNKS  // As layout.h describes.

const int KEY_SHARE = KEY_CHUNKS / HEAD_SLICES / QUERY_LANES;
const int VALUE_SHARE = VALUE_CHUNKS / HEAD_SLICES / QUERY_LANES;
const int SLICE_THREADS = THREADS / (KEY_SLICES * HEAD_SLICES);
const int OWN_SCORES = SCORES;
shared uvec4 tiles[SHARED_CHUNKS];

#define own_lane (thread_index() & QUERY_LANES - 1)
#define place int(uint(thread_index()) % SLICE_THREADS)
#define key_slice int(uint(thread_index()) / SLICE_THREADS % KEY_SLICES)
#define head_slice int(uint(thread_index()) / SLICE_THREADS % HEAD_SLICES)
#define own_chunk(i, SHARE) ((head_slice * SHARE + (i)) * QUERY_LANES + own_lane)
#define FOR_SLOTS UNROLL for (int slot = 0; slot < SLOTS; ++slot)

vec4 queries[SLOTS][KEY_SHARE];
vec4 outputs[SLOTS][VALUE_SHARE];
index_t own_query;
float largest, total;

float shuffled(float own, int slot) { return slot == 0 ? own : subgroupShuffleXor(own, slot); }

void store_keys() { FOR_OWN(KEYS, KEY_CHUNKS, tiles[own] = next_keys[i]) }
void store_values() { FOR_OWN(KEYS, VALUE_CHUNKS, tiles[VALUE_START + own] = next_values[i]) }

float product_with_key(int line) {
  vec4 parts = vec4(0.0);
  UNROLL for (int i = 0; i < KEY_SHARE; ++i) {
    const vec4 key = uintBitsToFloat(tiles[line * KEY_PITCH + own_chunk(i, KEY_SHARE)]);
    UNROLL for (int c = 0; c < 4; ++c) FOR_SLOTS parts[slot] = fma(queries[slot][i][c], key[c], parts[slot]);
  }
#if SLOTS == 4
  const float sum = parts[0] + shuffled(parts[1], 1) + (shuffled(parts[2], 2) + shuffled(parts[3], 3));
#else
  const float of_pair = parts[0] + shuffled(parts[SLOTS - 1], 1), sum = of_pair + shuffled(of_pair, 2);
#endif
  return QUERY_LANES == 4 ? sum : sum + subgroupShuffleXor(sum, 4);
}

void add_value(int line, float own_weight) {
  vec4 weights;
  FOR_SLOTS weights[slot] = shuffled(own_weight, slot);
  UNROLL for (int i = 0; i < VALUE_SHARE; ++i) {
    const vec4 value = uintBitsToFloat(tiles[VALUE_START + line * VALUE_PITCH + own_chunk(i, VALUE_SHARE)]);
    FOR_SLOTS outputs[slot][i] = fma(vec4(weights[slot]), value, outputs[slot][i]);
  }
  total += own_weight;
}

void raise_largest(float now) {
  const float own_factor = weight_of(largest, now);
  largest = now;
  total *= own_factor;
  FOR_SLOTS {
    const float factor = shuffled(own_factor, slot);
    UNROLL for (int i = 0; i < VALUE_SHARE; ++i) outputs[slot][i] *= factor;
  }
}

#if HEAD_SLICES > 1
#include "kernels/attention/head_slices.glsl"
#endif

// With head slices, a block is one run.
void attend_to_run(index_t block, int run) {
  float scores[SCORES];
  UNROLL for (int i = 0; i < SCORES; ++i) scores[i] = product_with_key(run * SCORES + i);
#if HEAD_SLICES > 1
  add_head_slices(scores);
  bring_values(block);
#endif
  scores = scores_of(own_query, block * (KEYS / SCORES) + run, scores);
  float now = largest;
  UNROLL for (int i = 0; i < SCORES; ++i) now = max(now, scores[i]);
  raise_largest(now);
  UNROLL for (int i = 0; i < SCORES; ++i) add_value(run * SCORES + i, weight_of(scores[i], largest));
}

// Afterwards all slices weigh against the same score, and know the whole total.
void join_softmaxes() {
  tiles[thread_index()].xy = floatBitsToUint(vec2(largest, total));
  barrier();
  float row_largest = -INFINITY;
  UNROLL for (int slice = 0; slice < KEY_SLICES; ++slice) {
    row_largest = max(row_largest, uintBitsToFloat(tiles[slice * SLICE_THREADS + place].x));
  }
  raise_largest(row_largest);
  total = 0.0;
  UNROLL for (int slice = 0; slice < KEY_SLICES; ++slice) {
    const vec2 part = uintBitsToFloat(tiles[slice * SLICE_THREADS + place].xy);
    total += part.y * weight_of(part.x, row_largest);
  }
  barrier();
}

// Adds up the slices' outputs for one slot. Its vectors are dealt out to the slices in turn.
void finish_slot(int slot) {
  UNROLL for (int i = 0; i < VALUE_SHARE; ++i) tiles[i * THREADS + thread_index()] = floatBitsToUint(outputs[slot][i]);
  const float row_total = shuffled(total, slot);
  barrier();
  [[dont_unroll]] for (int i = key_slice; i < VALUE_SHARE; i += KEY_SLICES) {
    const int first = i * THREADS + head_slice * SLICE_THREADS + place;
    vec4 sum = uintBitsToFloat(tiles[first]);
    UNROLL for (int slice = 1; slice < KEY_SLICES; ++slice) sum += uintBitsToFloat(tiles[first + slice * SLICE_THREADS]);
    finish(own_query ^ slot, own_chunk(i, VALUE_SHARE), float[4](sum.x, sum.y, sum.z, sum.w), row_total);
  }
  barrier();
}

void main() {
  if (!find_own_work(group_index())) return;
  own_query = query_block * QUERIES + int(uint(place) / QUERY_LANES) * SLOTS + (own_lane & SLOTS - 1);
  if (KEY_BLOCKS > 0) fetch_block(first_block);
  FOR_SLOTS {
    const uvec4 share[KEY_SHARE] = fetch_queries(min(own_query ^ slot, QUERY_COUNT - 1), head_slice, own_lane);
    UNROLL for (int i = 0; i < KEY_SHARE; ++i) queries[slot][i] = uintBitsToFloat(share[i]);
    UNROLL for (int i = 0; i < VALUE_SHARE; ++i) outputs[slot][i] = vec4(0.0);
  }
  largest = -INFINITY;
  total = 0.0;

  [[dont_unroll]] for (index_t block = first_block; block < end_block; ++block) {
#if HEAD_SLICES > 1
    bring_keys(block);
#else
    store_keys();
    store_values();
    barrier();
    if (KEY_BLOCKS != 1) fetch_block(block + 1);
#endif
    [[dont_unroll]] for (int first = 0; first < KEYS / SCORES; first += KEY_SLICES) {
      attend_to_run(block, first + key_slice);
    }
    barrier();
  }
  if (KEY_SLICES > 1) join_softmaxes();
  REPEAT(slot, SLOTS, finish_slot(slot))
}
