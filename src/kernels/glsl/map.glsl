// Map: a thread for each vector of the output.
layout(local_size_x = THREADS) in;

void main() {
  const index_t vector = group_index() * THREADS + thread_index();
  if (vector >= VECTORS) return;
  ${store}
}
