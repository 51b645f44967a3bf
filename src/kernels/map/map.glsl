// An elementwise kernel: a thread for each vector of the output.
#pragma parameter int THREADS
#pragma parameter size VECTORS

layout(local_size_x = THREADS) in;

void main() {
  const index_t vector = group_index() * THREADS + thread_index();
  if (vector >= VECTORS) return;
  ${store}
}
