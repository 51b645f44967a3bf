// For a kernel in which the lanes of a subgroup hold matrices between them. Under emulation, LANES need not be the size
// of the device's own subgroups.
#pragma parameter int LANES

#define own_lane (thread_index() & LANES - 1)
#define own_subgroup (uint(thread_index()) / LANES)

// Runs `body` for each `bit` that is set in a mask of lanes.
#define FOR_LANE_BITS(MASK, body) UNROLL for (int bit = 1; bit <= MASK; bit *= 2) if ((MASK & bit) != 0) { body; }

// Orders a subgroup's accesses to shared memory. `subgroupBarrier` would order those to global memory too. All of
// a workgroup's subgroups must call it equally often, since lavapipe takes it for a barrier among them.
void sync_lanes() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

// A loop of up to eight turns, spelled out. NVIDIA's driver may keep a loop around a barrier whatever its attribute says,
// and then moves the arrays that its counter indexes out of the registers. COUNT must expand to a literal.
#define REPEAT(i, COUNT, body) REPEAT_TIMES(i, COUNT, body)
#define REPEAT_TIMES(i, COUNT, body) REPEAT_##COUNT(i, body)
#define REPEAT_1(i, body) { const int i = 0; body; }
#define REPEAT_2(i, body) REPEAT_1(i, body) { const int i = 1; body; }
#define REPEAT_3(i, body) REPEAT_2(i, body) { const int i = 2; body; }
#define REPEAT_4(i, body) REPEAT_3(i, body) { const int i = 3; body; }
#define REPEAT_5(i, body) REPEAT_4(i, body) { const int i = 4; body; }
#define REPEAT_6(i, body) REPEAT_5(i, body) { const int i = 5; body; }
#define REPEAT_7(i, body) REPEAT_6(i, body) { const int i = 6; body; }
#define REPEAT_8(i, body) REPEAT_7(i, body) { const int i = 7; body; }
