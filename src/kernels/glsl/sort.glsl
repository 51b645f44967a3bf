// Sort: a bitonic network in shared memory. A workgroup takes as many rows as fill it, each padded to CAPACITY.
layout(local_size_x = THREADS) in;

shared Key keys[ENTRIES];
shared int places[ENTRIES];

#define FOR_EACH(i, COUNT) for (int i = thread_index(); i < COUNT; i += THREADS)

// Places break ties, which keeps equal keys in order and the padding last.
void put_in_order(int low, int high) {
  const Key low_key = keys[low], high_key = keys[high];
  const int low_place = places[low], high_place = places[high];
  if (low_key < high_key || (low_key == high_key && low_place < high_place)) return;
  keys[low] = high_key;
  keys[high] = low_key;
  places[low] = high_place;
  places[high] = low_place;
}

void main() {
  const index_t first_row = group_index() * (ENTRIES / CAPACITY);
  FOR_EACH(entry, ENTRIES) {
    const index_t row = first_row + entry / CAPACITY, place = entry % CAPACITY;
    Key key[1] = {~Key(0)};
    if (row < ROWS && place < LENGTH) {
      ${load}
    }
    keys[entry] = key[0];
    places[entry] = int(place);
  }
  barrier();

  // Merges sorted runs in pairs. The first round compares one with the mirror image of the other.
  for (int run = 1; run < LENGTH; run *= 2) {
    for (int reach = run; reach > 0; reach /= 2) {
      FOR_EACH(pair, ENTRIES / 2) {
        const int low = 2 * pair - (pair & (reach - 1));
        put_in_order(low, low ^ (reach == run ? 2 * run - 1 : reach));
      }
      barrier();
    }
  }

  FOR_EACH(entry, ENTRIES) {
    const index_t row = first_row + entry / CAPACITY, place = entry % CAPACITY;
    const int source[1] = {places[entry]};
    if (row < ROWS && place < LENGTH) {
      ${store}
    }
  }
}
