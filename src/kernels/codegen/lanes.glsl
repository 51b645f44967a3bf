// For a kernel in which the lanes of a subgroup hold matrices between them. Under emulation, LANES need not be the size
// of the device's own subgroups.
#pragma parameter int LANES

#define own_lane (thread_index() & LANES - 1)
#define own_subgroup (uint(thread_index()) / LANES)

// Runs `body` for each `bit` that is set in a mask of lanes.
#define FOR_LANE_BITS(MASK, body) UNROLL for (int bit = 1; bit <= MASK; bit *= 2) if ((MASK & bit) != 0) { body; }

// Orders a subgroup's accesses to shared memory. `subgroupBarrier` would order those to global memory too.
// lavapipe takes it for a barrier among all subgroups, so those must call it equally often before each real one.
void sync_lanes() {
#if USES_MATRICES
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
#else
  barrier();
#endif
}
