// The values that a shader gets at run time: as push constants, or from a buffer if there are too many for that.
#pragma parameter bool SPILLED_PARAMETERS

#if SPILLED_PARAMETERS
layout(buffer_reference, std430) readonly buffer Parameters {
  ${fields}
};
layout(push_constant) uniform Spill { Parameters parameters; };
#else
layout(push_constant) uniform Parameters {
  ${fields}
} parameters;
#endif

// Inputs and outputs move between runs of one recording, so their addresses come from a table.
POINTER(AddressSlot, readonly, uint64_t, 8)
${addresses}

// One for each type in which the shader loads or stores a tensor.
${pointer_types}
