// One reduction of reduce.glsl: within each thread, then by butterfly shuffles within a subgroup, then through shared
// memory. Every thread of the row gets the result. The order of combining is fixed, so results repeat.
${type} result${number}[COMPONENTS];
shared ${type} partials${number}[PARTIALS > 1 ? PARTIALS * GROUP_ROWS * RESULTS : 1];

${type} combine${number}(${type} a, ${type} b) { return ${combine}; }

void reduce${number}(index_t row, int row_thread) {
  ${type} total[COMPONENTS];
  UNROLL for (int c = 0; c < COMPONENTS; ++c) total[c] = ${identity};
  FOR_EACH_PLACE {
    const index_t place = iteration * ROW_THREADS + row_thread;
    ${type} term[COMPONENTS], factor[COMPONENTS];
    ${term}
#if ${is_fused}
    UNROLL for (int c = 0; c < COMPONENTS; ++c) total[c] = fma(term[c], factor[c], total[c]);
#else
    UNROLL for (int c = 0; c < COMPONENTS; ++c) total[c] = combine${number}(total[c], term[c]);
#endif
  }
  UNROLL for (int c = RESULTS; c < COMPONENTS; ++c) total[0] = combine${number}(total[0], total[c]);

#if SUBGROUP_SIZE
  UNROLL for (int reach = 1; reach < SHUFFLED_THREADS; reach *= 2) {
    UNROLL for (int i = 0; i < RESULTS; ++i) {
      total[i] = combine${number}(total[i], subgroupShuffleXor(total[i], reach * THREAD_STRIDE));
    }
  }
#endif

  if (PARTIALS > 1) {
    const int first = row_in_group() * RESULTS;
    const int own = first + row_thread / SHUFFLED_THREADS * PARTIAL_STRIDE;
    const bool leads = row_thread % SHUFFLED_THREADS == 0;
    if (leads) {
      UNROLL for (int i = 0; i < RESULTS; ++i) partials${number}[own + i] = total[i];
    }
    barrier();
    for (int kept = PARTIALS / 2; kept >= LAST_PARTIALS; kept /= 2) {
      if (leads && row_thread / SHUFFLED_THREADS < kept) {
        UNROLL for (int i = 0; i < RESULTS; ++i) {
          partials${number}[own + i] = total[i] =
              combine${number}(total[i], partials${number}[own + kept * PARTIAL_STRIDE + i]);
        }
      }
      barrier();
    }
    UNROLL for (int i = 0; i < RESULTS; ++i) total[i] = partials${number}[first + i];
    for (int partial = 1; partial < LAST_PARTIALS; ++partial) {
      UNROLL for (int i = 0; i < RESULTS; ++i) {
        total[i] = combine${number}(total[i], partials${number}[first + partial * PARTIAL_STRIDE + i]);
      }
    }
  }
  result${number} = total;
}

