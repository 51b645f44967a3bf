// A bitonic sort in shared memory (Batcher, "Sorting networks and their applications", 1968). A workgroup takes as many
// rows as fill its ENTRIES, each padded to a power of two.
#pragma parameter int THREADS, ENTRIES, PADDED_LENGTH
#pragma parameter size ROWS, LENGTH
#pragma parameter text Key  // An unsigned type.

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
  const index_t first_row = group_index() * (ENTRIES / PADDED_LENGTH);
  FOR_EACH(entry, ENTRIES) {
    const index_t row = first_row + entry / PADDED_LENGTH, place = entry % PADDED_LENGTH;
    Key key[1] = {~Key(0)};
    if (row < ROWS && place < LENGTH) {
      ${load}
    }
    keys[entry] = key[0];
    places[entry] = int(place);
  }
  barrier();

  // Merges sorted runs in pairs. The first pass of a merge compares one with the mirror image of the other.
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
    const index_t row = first_row + entry / PADDED_LENGTH, place = entry % PADDED_LENGTH;
    const int source[1] = {places[entry]};
    if (row < ROWS && place < LENGTH) {
      ${store}
    }
  }
}
