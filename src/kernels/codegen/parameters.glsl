// The values that a shader gets at run time: as push constants, or from a buffer if there are too many for that.
#pragma parameter bool SPILLED_PARAMETERS

#if SPILLED_PARAMETERS
layout(buffer_reference, std430) readonly buffer Parameters {
  ${fields}
};
layout(push_constant) uniform Spill {
  Parameters parameters;
  uint first_grid_row;
};
#define FIRST_GRID_ROW first_grid_row
#else
layout(push_constant) uniform Parameters {
  ${fields}
  layout(offset = ${bytes}) uint first_grid_row;
} parameters;
#define FIRST_GRID_ROW parameters.first_grid_row
#endif

// Whether the grid may be dispatched a few rows at a time. The shader adds the first row itself, in place of
// vkCmdDispatchBase, which few programs use and so few drivers are well tested with.
layout(constant_id = 0) const bool IS_DIVISIBLE = false;

// A grid of more workgroups than one axis allows is folded over two, so the last few may be past its end.
index_t group_index() {
  const uint row = gl_WorkGroupID.y + (IS_DIVISIBLE ? FIRST_GRID_ROW : 0u);
  return index_t(row) * index_t(gl_NumWorkGroups.x) + index_t(gl_WorkGroupID.x);
}

// Inputs and outputs move between runs of one recording, so their addresses come from a table.
POINTER(AddressSlot, readonly, uint64_t, 8)
${addresses}

// One for each type in which the shader loads or stores a tensor.
${pointer_types}
