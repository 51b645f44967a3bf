// Flash-decoding (Dao, Haziza, Massa and Sizov, 2023): attention with a workgroup for each query, as when a language
// model decodes. One row would not fill a fragment, so it uses no matrix units.
//
// KEY_LANES neighbouring lanes share a key, with a chunk each, and run an online softmax of their own. All of those are
// joined at the end. A long KV cache is shared by KEY_SPLITS workgroups, which take the blocks of keys in turn and are
// joined likewise.
#include "kernels/codegen/scratch.glsl"
#include "kernels/attention/online_softmax.glsl"

#pragma parameter size KEY_SPLITS

const int KEY_LANES = KEY_CHUNKS;
const int SUBGROUPS = THREADS / SUBGROUP_SIZE;
#define own_lane int(uint(thread_index()) % KEY_LANES)

// Each half of a chunk, as floats.
#if CHUNK == 8
#define Floats vec4
#define floats_in unpack_halves
#else
#define Floats vec2
#define floats_in uintBitsToFloat
#endif

// A softmax over some of the keys, for one chunk of the values. Layout::part_bytes counts its size.
struct Part {
  Floats low, high;
  float largest, total;
};
shared Part parts[SUBGROUPS][KEY_LANES];
POINTER(Scratch, coherent, Part, 2 * CHUNK)

Part scaled_to(Part part, float largest) {
  const float fading = weight_of(part.largest, largest);
  return Part(part.low * fading, part.high * fading, largest, part.total * fading);
}

Part joined(Part a, Part b) {
  const float largest = max(a.largest, b.largest);
  a = scaled_to(a, largest);
  b = scaled_to(b, largest);
  return Part(a.low + b.low, a.high + b.high, largest, a.total + b.total);
}

Part joined_in_subgroup(Part own) {
  [[dont_unroll]] for (int reach = KEY_LANES; reach < SUBGROUP_SIZE; reach *= 2) {
    own = joined(own, Part(subgroupShuffleXor(own.low, reach), subgroupShuffleXor(own.high, reach),
                           subgroupShuffleXor(own.largest, reach), subgroupShuffleXor(own.total, reach)));
  }
  return own;
}

Part with_block(Part own, index_t block, uvec4 query, uvec4 keys[OWN_KEY_CHUNKS], uvec4 values[OWN_KEY_CHUNKS]) {
  float scores[OWN_KEY_CHUNKS];
  float largest = own.largest;
  UNROLL for (int i = 0; i < OWN_KEY_CHUNKS; ++i) {
    float product = dot(floats_in(query.xy), floats_in(keys[i].xy)) + dot(floats_in(query.zw), floats_in(keys[i].zw));
    UNROLL for (int reach = 1; reach < KEY_LANES; reach *= 2) product += subgroupShuffleXor(product, reach);
    scores[i] = scores_of(query_block, block * KEYS + int(uint(i * THREADS + thread_index()) / KEY_LANES),
                          float[1](product))[0];
    largest = max(largest, scores[i]);
  }
  own = scaled_to(own, largest);
  UNROLL for (int i = 0; i < OWN_KEY_CHUNKS; ++i) {
    const float weight = weight_of(scores[i], largest);
    own.low += weight * floats_in(values[i].xy);
    own.high += weight * floats_in(values[i].zw);
    own.total += weight;
  }
  return own;
}

const int SUBGROUP_KEYS = SUBGROUP_SIZE / KEY_LANES;
#define NO_KEYS Part(Floats(0.0), Floats(0.0), -INFINITY, 0.0)
// The first subgroup joins `count` parts, SUBGROUP_KEYS of them at a time.
#define JOIN(own, count, part)                                                                                  \
  if (gl_SubgroupID == 0) {                                                                                     \
    own = NO_KEYS;                                                                                              \
    [[dont_unroll]] for (int i = thread_index() / KEY_LANES; i < count; i += SUBGROUP_KEYS) own = joined(own, part); \
    own = joined_in_subgroup(own);                                                                              \
  }

void main() {
  const index_t tile = quotient(group_index(), KEY_SPLITS), split = modulo(group_index(), KEY_SPLITS);
  if (!find_own_work(tile)) return;
  if (KEY_BLOCKS > 0) fetch_block(first_block + split);
  const uvec4 query = fetch_queries(query_block, 0, own_lane)[0];

  Part own = NO_KEYS;
  [[dont_unroll]] for (index_t block = first_block + split; block < end_block; block += KEY_SPLITS) {
    const uvec4 keys[OWN_KEY_CHUNKS] = next_keys, values[OWN_KEY_CHUNKS] = next_values;
    fetch_block(block + KEY_SPLITS);
    own = with_block(own, block, query, keys, values);
  }
  own = joined_in_subgroup(own);
  if (gl_SubgroupInvocationID < KEY_LANES) parts[gl_SubgroupID][own_lane] = own;
  barrier();
  JOIN(own, SUBGROUPS, parts[i][own_lane])

  if (KEY_SPLITS > 1) {
    const int first = int(tile * KEY_SPLITS) * KEY_LANES + own_lane;
    if (thread_index() < KEY_LANES) Scratch(SCRATCH).at[first + int(split) * KEY_LANES] = own;
    if (!arrives_last(tile, KEY_SPLITS)) return;
    JOIN(own, KEY_SPLITS, Scratch(SCRATCH).at[first + i * KEY_LANES])
  }
  if (thread_index() >= KEY_LANES) return;
  float sums[CHUNK];
  UNROLL for (int i = 0; i < CHUNK / 2; ++i) {
    sums[i] = own.low[i];
    sums[CHUNK / 2 + i] = own.high[i];
  }
  finish(query_block, own_lane, sums, own.total);
}
