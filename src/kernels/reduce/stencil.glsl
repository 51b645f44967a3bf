// A sliding window with register tiling: depthwise convolution and pooling, with channels last. A thread takes one
// vector of channels at a strip of PIXELS neighbouring pixels. Their windows overlap, so it loads each input once for
// all of them, and each weight too.
#pragma parameter int THREADS, PIXELS
#pragma parameter int LINES  // Of the window, along all of its axes but the strip's.
#pragma parameter size STRIPS
#pragma parameter text LINE_LOOP  // Whether the loop over those is unrolled.

layout(local_size_x = THREADS) in;

${type} totals[PIXELS][4], term[4], factor[4];

void accumulate(int pixel) {
  UNROLL for (int c = 0; c < 4; ++c) {
    const ${type} a = totals[pixel][c], b = term[c];
    totals[pixel][c] = ${combine};
  }
}

void main() {
  const index_t strip = group_index() * THREADS + thread_index();
  if (strip >= STRIPS) return;
  UNROLL for (int i = 0; i < 4 * PIXELS; ++i) totals[i / 4][i % 4] = ${identity};
  LINE_LOOP for (index_t line = 0; line < LINES; ++line) {
    ${line}
  }
  ${store}
}
