// Attention with a workgroup for each query, as when a language model decodes: one row would not fill a fragment.
//
// A team of threads shares a key, with a chunk each, and has an online softmax of its own. The teams join theirs at the
// end. Long sequences are shared by SPLITS workgroups, which take the blocks of keys in turn and are joined likewise.
const int TEAM = DEPTH_CHUNKS;
const int SUBGROUPS = THREADS / SUBGROUP_SIZE;
#define member int(uint(thread_index()) % TEAM)

// Each half of a chunk, as floats.
#if CHUNK == 8
#define Floats vec4
#define floats_in unpack_halves
#else
#define Floats vec2
#define floats_in uintBitsToFloat
#endif

// A softmax over some of the keys, for one chunk of the values.
struct Part {
  Floats low, high;
  float largest, total;
};
shared Part parts[SUBGROUPS][TEAM];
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
  [[dont_unroll]] for (int reach = TEAM; reach < SUBGROUP_SIZE; reach *= 2) {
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
    UNROLL for (int reach = 1; reach < TEAM; reach *= 2) product += subgroupShuffleXor(product, reach);
    scores[i] = scores_of(query_block, block * KEYS + int(uint(i * THREADS + thread_index()) / TEAM), float[1](product))[0];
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

const int SUBGROUP_TEAMS = SUBGROUP_SIZE / TEAM;
#define NO_KEYS Part(Floats(0.0), Floats(0.0), -INFINITY, 0.0)
// The first subgroup joins `count` parts. Its teams take them in turn.
#define JOIN(own, count, part)                                                                                  \
  if (gl_SubgroupID == 0) {                                                                                     \
    own = NO_KEYS;                                                                                              \
    [[dont_unroll]] for (int i = thread_index() / TEAM; i < count; i += SUBGROUP_TEAMS) own = joined(own, part); \
    own = joined_in_subgroup(own);                                                                              \
  }

void main() {
  const index_t tile = quotient(group_index(), SPLITS), split = modulo(group_index(), SPLITS);
  if (!find_own_work(tile)) return;
  if (KEY_BLOCKS > 0) fetch_block(split);
  const uvec4 query = fetch_queries(query_block, 0, member)[0];

  Part own = NO_KEYS;
  [[dont_unroll]] for (index_t block = split; block < KEY_BLOCKS; block += SPLITS) {
    const uvec4 keys[OWN_KEY_CHUNKS] = next_keys, values[OWN_KEY_CHUNKS] = next_values;
    fetch_block(block + SPLITS);
    own = with_block(own, block, query, keys, values);
  }
  own = joined_in_subgroup(own);
  if (gl_SubgroupInvocationID < TEAM) parts[gl_SubgroupID][member] = own;
  barrier();
  JOIN(own, SUBGROUPS, parts[i][member])

  if (SPLITS > 1) {
    const int first = int(tile * SPLITS) * TEAM + member;
    if (thread_index() < TEAM) Scratch(SCRATCH).at[first + int(split) * TEAM] = own;
    if (!arrives_last(tile, SPLITS)) return;
    JOIN(own, SPLITS, Scratch(SCRATCH).at[first + i * TEAM])
  }
  if (thread_index() >= TEAM) return;
  float sums[CHUNK];
  UNROLL for (int i = 0; i < CHUNK / 2; ++i) {
    sums[i] = own.low[i];
    sums[CHUNK / 2 + i] = own.high[i];
  }
  finish(query_block, member, sums, own.total);
}
