// Workgroups that share a tile's sums leave their parts in scratch memory. The last to arrive adds them up, always in
// the same order, so results repeat.
POINTER(Counters, coherent, uint, 4)
shared bool is_last;

bool arrives_last(index_t tile, index_t groups) {
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
  if (thread_index() == 0) {
    is_last = atomicAdd(Counters(COUNTERS).at[int(tile)], 1u) == uint(groups) - 1;
    if (is_last) Counters(COUNTERS).at[int(tile)] = 0u;
  }
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeDevice, gl_StorageSemanticsBuffer | gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
  return is_last;
}

