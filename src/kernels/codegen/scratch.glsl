// The last step of split-K and its like. Workgroups that share a result leave their partial sums in scratch memory, and
// count their arrivals. The last to arrive adds them all up, always in the same order, so results repeat.
#pragma parameter optional address SCRATCH, COUNTERS

POINTER(Counters, coherent, uint, 4)
shared bool is_last;

// The control barriers below already do this, unless the driver drops their scope.
#if DROPS_BARRIER_SCOPE
#define DEVICE_FENCE memoryBarrier(gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
#else
#define DEVICE_FENCE
#endif

// It resets the counter, for the next run.
bool arrives_last(index_t tile, index_t groups) {
  DEVICE_FENCE
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
  if (thread_index() == 0) {
    is_last = atomicAdd(Counters(COUNTERS).at[int(tile)], 1u) == uint(groups) - 1;
    if (is_last) Counters(COUNTERS).at[int(tile)] = 0u;
  }
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeDevice, gl_StorageSemanticsBuffer | gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
  DEVICE_FENCE
  return is_last;
}

