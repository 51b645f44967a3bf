#if SPILLED_PARAMETERS
layout(buffer_reference, std430) readonly buffer Parameters {
${fields}};
layout(push_constant) uniform Spill { Parameters parameters; };
#else
layout(push_constant) uniform Parameters {
${fields}} parameters;
#endif

// Inputs and outputs move between runs of one recording, so their addresses come from a table.
POINTER(AddressSlot, readonly, uint64_t, 8)
${addresses}
