// One step of reduce.glsl. It leaves its result with every thread of the row. The order of combining is fixed, so
// results repeat.
${type} result${step}[LANES];
shared ${type} partials${step}[PARTIALS > 1 ? PARTIALS * GROUP_ROWS * RESULTS : 1];

${type} combine${step}(${type} a, ${type} b) { return ${combine}; }

void step${step}(index_t row, int slice) {
  ${type} total[LANES];
  UNROLL for (int lane = 0; lane < LANES; ++lane) total[lane] = ${identity};
  FOR_EACH_PLACE {
    const index_t place = turn * SLICES + slice;
    ${type} term[LANES], factor[LANES];
    ${term}
#if ${is_fused}
    UNROLL for (int lane = 0; lane < LANES; ++lane) total[lane] = fma(term[lane], factor[lane], total[lane]);
#else
    UNROLL for (int lane = 0; lane < LANES; ++lane) total[lane] = combine${step}(total[lane], term[lane]);
#endif
  }
  UNROLL for (int lane = RESULTS; lane < LANES; ++lane) total[0] = combine${step}(total[0], total[lane]);

#if SUBGROUP_SIZE
  UNROLL for (int reach = 1; reach < SHUFFLED_SLICES; reach *= 2) {
    UNROLL for (int i = 0; i < RESULTS; ++i) {
      total[i] = combine${step}(total[i], subgroupShuffleXor(total[i], reach * SLICE_STRIDE));
    }
  }
#endif

  if (PARTIALS > 1) {
    const int first = row_in_group() * RESULTS;
    const int own = first + slice / SHUFFLED_SLICES * PARTIAL_STRIDE;
    const bool leads = slice % SHUFFLED_SLICES == 0;
    if (leads) {
      UNROLL for (int i = 0; i < RESULTS; ++i) partials${step}[own + i] = total[i];
    }
    barrier();
    for (int kept = PARTIALS / 2; kept >= LAST_PARTIALS; kept /= 2) {
      if (leads && slice / SHUFFLED_SLICES < kept) {
        UNROLL for (int i = 0; i < RESULTS; ++i) {
          partials${step}[own + i] = total[i] = combine${step}(total[i], partials${step}[own + kept * PARTIAL_STRIDE + i]);
        }
      }
      barrier();
    }
    UNROLL for (int i = 0; i < RESULTS; ++i) total[i] = partials${step}[first + i];
    for (int partial = 1; partial < LAST_PARTIALS; ++partial) {
      UNROLL for (int i = 0; i < RESULTS; ++i) {
        total[i] = combine${step}(total[i], partials${step}[first + partial * PARTIAL_STRIDE + i]);
      }
    }
  }
  result${step} = total;
}

