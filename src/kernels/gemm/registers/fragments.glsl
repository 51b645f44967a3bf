// A fragment of a product whose packed weight goes straight from global memory to the matrix units' registers. It is one
// panel of columns and one step along K. partition.h describes how a subgroup's lanes share it.
#include "kernels/codegen/lanes.glsl"

#pragma parameter int FRAGMENT_M, PANEL  // Its rows and columns.
#pragma parameter int CHUNK              // Elements in 16 bytes.
#pragma parameter int LHS_LANES, LANE_CHUNKS, ROW_LANES, ROW_RUN, LANE_COLUMNS

#pragma parameter address PACKED
#pragma parameter size K_STEPS, PANELS
#pragma parameter int CODE_BITS  // 4 or 8 if the weight is quantised, and otherwise 0.
// These are for a quantised weight. Without ZERO_POINTS, all blocks have the same ZERO_POINT.
#pragma parameter optional address SCALES, ZERO_POINTS
#pragma parameter optional size BLOCKS
#pragma parameter optional int BLOCK, ZERO_POINT
#pragma parameter optional bool HALF_SCALES

const int STEP_CHUNKS = 4;
const int K_LANES = STEP_CHUNKS / LANE_CHUNKS;  // That share a K step of a row of lhs.
const int LHS_ROW_LANES = LHS_LANES / K_LANES;

#define POINTER_TO(Type, address, index, bytes) Type(address + uint64_t(unsigned_index_t((index) * (bytes))))
POINTER(PackedVectors, readonly, uvec4, 16)

// 1024 plus each of two codes, with no conversion instruction: from 1024 to 2048, the last bit of a half counts 1.
f16vec2 above_1024(uint codes) { return unpackFloat2x16(codes | 0x64006400u); }
