// Flash-decoding (Dao, Haziza, Massa and Sizov, 2023): attention for a few queries, as when a language model decodes.
// They would not fill a fragment, so it uses no matrix units. A workgroup takes QUERIES that share their keys, as the
// heads of a group do, and reads each key once for all of them.
//
// KEY_LANES neighbouring lanes share a key, with a chunk each, and run an online softmax of their own. All of those are
// joined at the end. A long KV cache is shared by KEY_SPLITS workgroups, which take the blocks of keys in turn and are
// joined likewise.
#include "kernels/attention/online_softmax.glsl"
#include "kernels/codegen/scratch.glsl"

#pragma parameter size KEY_SPLITS, QUERY_COUNT

const int KEY_LANES = KEY_CHUNKS;
const int SUBGROUPS = THREADS / SUBGROUP_SIZE;

#define own_lane int(uint(thread_index()) % KEY_LANES)

// The lanes of a key also share out its queries: each keeps the softmax of one.
#define own_query int(uint(thread_index()) % QUERIES)

// Each half of a chunk, as floats.
#if CHUNK == 8
#define Floats vec4
#define floats_in unpack_halves
#else
#define Floats vec2
#define floats_in uintBitsToFloat
#endif

// A softmax over some of the keys, for one query and one chunk of the values. Layout::part_bytes counts its size.
struct Part {
  Floats low, high;
  float largest, total;
};

#define NO_KEYS Part(Floats(0.0), Floats(0.0), -INFINITY, 0.0)

// The Parts of all queries and chunks. In the end, each of the first threads has one.
const int PARTS = QUERIES * KEY_LANES;

shared Part parts[SUBGROUPS][PARTS];
POINTER(Scratch, coherent, Part, 2 * CHUNK)

// Place `q` is for query `q ^ own_query`. That way, the lanes exchange the same places whichever queries they keep.
Floats queries[QUERIES][2], outputs[QUERIES][2];
float largest = -INFINITY, total = 0.0;

// The product of this lane's query with a key, by a reduce-scatter: each step halves the sums that a lane has.
float product_with(uvec4 key) {
  const Floats low = floats_in(key.xy), high = floats_in(key.zw);
  float sums[QUERIES];
  UNROLL for (int q = 0; q < QUERIES; ++q) {
    sums[q] = 0.0;
    UNROLL for (int i = 0; i < CHUNK / 2; ++i) {
      sums[q] = fma(queries[q][0][i], low[i], fma(queries[q][1][i], high[i], sums[q]));
    }
  }
  UNROLL for (int q = QUERIES - 1; q > 0; --q) {
    const int reach = 1 << findMSB(q);
    sums[q - reach] += subgroupShuffleXor(sums[q], reach);
  }
  UNROLL for (int reach = 1; reach < KEY_LANES; reach *= 2) {
    if (reach >= QUERIES) sums[0] += subgroupShuffleXor(sums[0], reach);
  }
  return sums[0];
}

#define OF_QUERY(q, value) (q == 0 ? value : subgroupShuffleXor(value, q))

void raise_largest(float to) {
  const float fading = weight_of(largest, to);
  largest = to;
  total *= fading;
  UNROLL for (int q = 0; q < QUERIES; ++q) {
    const float of_query = OF_QUERY(q, fading);
    outputs[q][0] *= of_query;
    outputs[q][1] *= of_query;
  }
}

void add_block(index_t block, uvec4 keys[OWN_KEY_CHUNKS], uvec4 values[OWN_KEY_CHUNKS]) {
  float scores[OWN_KEY_CHUNKS];
  float most = largest;
  UNROLL for (int i = 0; i < OWN_KEY_CHUNKS; ++i) {
    const index_t key = block * KEYS + int(uint(i * THREADS + thread_index()) / KEY_LANES);
    scores[i] = scores_of(query_block * QUERIES + own_query, key, float[1](product_with(keys[i])))[0];
    most = max(most, scores[i]);
  }
  raise_largest(most);
  UNROLL for (int i = 0; i < OWN_KEY_CHUNKS; ++i) {
    const float weight = weight_of(scores[i], largest);
    const Floats low = floats_in(values[i].xy), high = floats_in(values[i].zw);
    total += weight;
    UNROLL for (int q = 0; q < QUERIES; ++q) {
      const Floats of_query = Floats(OF_QUERY(q, weight));
      outputs[q][0] = fma(of_query, low, outputs[q][0]);
      outputs[q][1] = fma(of_query, high, outputs[q][1]);
    }
  }
}

// Joins the softmaxes of a subgroup, and leaves the result in its row of `parts`.
void share_parts() {
  float most = largest;
  UNROLL for (int reach = KEY_LANES; reach < SUBGROUP_SIZE; reach *= 2) most = max(most, subgroupShuffleXor(most, reach));
  raise_largest(most);
  UNROLL for (int reach = KEY_LANES; reach < SUBGROUP_SIZE; reach *= 2) {
    total += subgroupShuffleXor(total, reach);
    UNROLL for (int i = 0; i < 2 * QUERIES; ++i) outputs[i / 2][i % 2] += subgroupShuffleXor(outputs[i / 2][i % 2], reach);
  }
  UNROLL for (int q = 0; q < QUERIES; ++q) {
    const Part part = Part(outputs[q][0], outputs[q][1], OF_QUERY(q, largest), OF_QUERY(q, total));
    if (gl_SubgroupInvocationID < KEY_LANES) parts[gl_SubgroupID][(q ^ own_query) * KEY_LANES + own_lane] = part;
  }
  barrier();
}

Part joined(Part a, Part b) {
  const float most = max(a.largest, b.largest);
  const float of_a = weight_of(a.largest, most), of_b = weight_of(b.largest, most);
  return Part(a.low * of_a + b.low * of_b, a.high * of_a + b.high * of_b, most, a.total * of_a + b.total * of_b);
}

// For the first threads: their Part over the first `count` rows of `parts`.
Part joined_rows(int count) {
  const int place = min(thread_index(), PARTS - 1);
  Part sum = NO_KEYS;
  UNROLL for (int row = 0; row < SUBGROUPS; ++row) {
    if (row < count) sum.largest = max(sum.largest, parts[row][place].largest);
  }
  UNROLL for (int row = 0; row < SUBGROUPS; ++row) {
    if (row >= count) continue;
    const Part part = parts[row][place];
    const float weight = weight_of(part.largest, sum.largest);
    sum = Part(sum.low + weight * part.low, sum.high + weight * part.high, sum.largest, sum.total + weight * part.total);
  }
  return sum;
}

// The last workgroup joins the splits. All its threads take part, with a few loads in flight each.
Part joined_splits(int first) {
  const int SHARES = min(THREADS / PARTS, SUBGROUPS), AT_ONCE = 4;
  const int share = thread_index() / PARTS, place = thread_index() % PARTS, splits = int(KEY_SPLITS);
  if (share < SHARES) {
    Part sum = NO_KEYS;
    [[dont_unroll]] for (int split = share; split < splits; split += AT_ONCE * SHARES) {
      Part loaded[AT_ONCE];
      UNROLL for (int i = 0; i < AT_ONCE; ++i) {
        loaded[i] = Scratch(SCRATCH).at[first + min(split + i * SHARES, splits - 1) * PARTS + place];
      }
      UNROLL for (int i = 0; i < AT_ONCE; ++i) {
        if (split + i * SHARES < splits) sum = joined(sum, loaded[i]);
      }
    }
    parts[share][place] = sum;
  }
  barrier();
  return joined_rows(SHARES);
}

void main() {
  const index_t tile = quotient(group_index(), KEY_SPLITS), split = modulo(group_index(), KEY_SPLITS);
  if (!find_own_work(tile)) return;

  if (KEY_BLOCKS > 0) fetch_block(first_block + split);
  UNROLL for (int q = 0; q < QUERIES; ++q) {
    const uvec4 chunk = fetch_queries(min(query_block * QUERIES + (q ^ own_query), QUERY_COUNT - 1), 0, own_lane)[0];
    queries[q] = Floats[2](floats_in(chunk.xy), floats_in(chunk.zw));
    outputs[q] = Floats[2](Floats(0.0), Floats(0.0));
  }
  [[dont_unroll]] for (index_t block = first_block + split; block < end_block; block += KEY_SPLITS) {
    const uvec4 keys[OWN_KEY_CHUNKS] = next_keys, values[OWN_KEY_CHUNKS] = next_values;
    if (block + KEY_SPLITS < end_block) fetch_block(block + KEY_SPLITS);
    add_block(block, keys, values);
  }

  share_parts();
  Part own = NO_KEYS;
  if (thread_index() < PARTS) own = joined_rows(SUBGROUPS);
  if (KEY_SPLITS > 1) {
    const int first = int(tile * KEY_SPLITS) * PARTS;
    if (thread_index() < PARTS) Scratch(SCRATCH).at[first + int(split) * PARTS + thread_index()] = own;
    if (!arrives_last(tile, KEY_SPLITS)) return;
    own = joined_splits(first);
  }
  if (thread_index() >= PARTS) return;

  float sums[CHUNK];
  UNROLL for (int i = 0; i < CHUNK / 2; ++i) {
    sums[i] = own.low[i];
    sums[CHUNK / 2 + i] = own.high[i];
  }
  finish(query_block * QUERIES + thread_index() / KEY_LANES, own_lane, sums, own.total);
}
