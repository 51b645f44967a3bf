// For a head that is too wide for the registers of one subgroup. HEAD_SLICES sets of threads then have the same queries,
// each with a part of the channels of the keys and of the values. They add up their partial scores, and then all run
// the same softmax. Keys, partial scores and values take turns in one array of shared memory.
//
// The kernel defines OWN_SCORES, `tiles` and the functions below before it includes this.
void store_keys();
void store_values();

// Every slice adds in the same order, so all get the same sums.
void add_head_slices(inout float scores[OWN_SCORES]) {
  const int SLICE_THREADS = THREADS / HEAD_SLICES;
  const int first = int(uint(thread_index()) % SLICE_THREADS);
  barrier();
  UNROLL for (int i = 0; i < OWN_SCORES; i += 4) {
    tiles[i / 4 * THREADS + thread_index()] =
        floatBitsToUint(vec4(scores[i], scores[i + 1], scores[i + 2], scores[i + 3]));
  }
  barrier();
  UNROLL for (int i = 0; i < OWN_SCORES; i += 4) {
    vec4 sums = uintBitsToFloat(tiles[i / 4 * THREADS + first]);
    UNROLL for (int slice = 1; slice < HEAD_SLICES; ++slice) {
      sums += uintBitsToFloat(tiles[i / 4 * THREADS + slice * SLICE_THREADS + first]);
    }
    UNROLL for (int c = 0; c < 4; ++c) scores[i + c] = sums[c];
  }
  barrier();
}

// Each operand is fetched while the other is multiplied, so a thread holds only one of them at a time.
void bring_keys(index_t block) {
  store_keys();
  next_values = fetch_values(block, thread_index());
  barrier();
}

void bring_values(index_t block) {
  store_values();
  next_keys = fetch_keys(min(block + 1, KEY_BLOCKS - 1), thread_index());
  barrier();
}
