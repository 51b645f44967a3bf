// The start of every shader: extensions, the index type, pointers, and index checks.
#pragma parameter bool WIDE_INDICES  // index_t has 64 bits.
#pragma parameter int SUBGROUP_SIZE  // 0 if the shader uses no subgroup operation.
#pragma parameter bool USES_8_BITS, USES_16_BITS, USES_FLOAT16, USES_BFLOAT16, USES_MATRICES, USES_INT8_DOT_PRODUCT
#pragma parameter bool PRESERVES_NAN, ROUNDS_HALF_TO_EVEN, FLOAT16_ARITHMETIC, DROPS_BARRIER_SCOPE  // As in DeviceProfile.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_memory_scope_semantics : require
// The parameters come only now, because a 64-bit literal needs its extension even in a macro.
${defines}
#if USES_8_BITS
#extension GL_EXT_shader_8bit_storage : require
#endif
#if USES_16_BITS
#extension GL_EXT_shader_16bit_storage : require
#endif
#if USES_FLOAT16 && FLOAT16_ARITHMETIC
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#if SUBGROUP_SIZE
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#if USES_INT8_DOT_PRODUCT
#extension GL_EXT_integer_dot_product : require
#endif
#if USES_MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#pragma use_vulkan_memory_model
#endif
#if USES_MATRICES && USES_BFLOAT16
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
#endif

#if PRESERVES_NAN
spirv_execution_mode(capabilities = [4466], 4461, 32);  // SignedZeroInfNanPreserve
#endif
#if USES_FLOAT16 && ROUNDS_HALF_TO_EVEN
spirv_execution_mode(capabilities = [4467], 4462, 16);  // RoundingModeRTE
#endif

#define UNROLL [[unroll]]
#define POINTER(Name, access, Element, alignment) \
  layout(buffer_reference, std430, buffer_reference_align = alignment) access buffer Name { Element at[]; };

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

#if WIDE_INDICES
#define index_t int64_t
#define unsigned_index_t uint64_t
#else
#define index_t int
#define unsigned_index_t uint
#endif

// Always 0, since no grid has a third axis, but a compiler cannot know that. Added to an address, it keeps a driver
// from treating the address as uniform (see DeviceProfile::makes_untaken_loads).
#define OWN_ZERO int(gl_LocalInvocationIndex & gl_NumWorkGroups.z - 1)

// Within the workgroup. Where subgroups are used, the lanes of one have consecutive numbers.
int thread_index() {
#if SUBGROUP_SIZE
  return int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID);
#else
  return int(gl_LocalInvocationIndex);
#endif
}

// Deals out a grid of LINES x ACROSS items to the workgroup's threads, and runs `body` for each of this thread's.
// There, `i` counts the thread's items, `own` is the item's place in the grid, and `line` and `along` are its
// coordinates. Mesa unrolls a loop only if its counter itself is compared with a bound.
#define FOR_OWN(LINES, ACROSS, body)                                           \
  UNROLL for (int i = 0; i < (LINES * ACROSS + THREADS - 1) / THREADS; ++i) {  \
    const uint own = uint(i * THREADS + thread_index());                       \
    const int line = int(own / ACROSS), along = int(own % ACROSS);             \
    if ((i + 1) * THREADS <= LINES * ACROSS || line < LINES) { body; }         \
  }

// 64-bit division is long division by hand. NVIDIA's driver 580 makes the built-in a call, and then wrongly merges
// loads whose addresses come from different calls.
uint divide(uint a, uint divisor) { return a / divisor; }
uint64_t divide(uint64_t a, uint64_t divisor) {
  if ((a | divisor) >> 32 == 0) return uint(a) / uint(divisor);
  uint64_t result = 0;
  [[dont_unroll]] for (int bit = 63; bit >= 0; --bit) {
    if (a >> bit < divisor) continue;
    a -= divisor << bit;
    result |= 1UL << bit;
  }
  return result;
}
int64_t divide(int64_t a, int64_t divisor) {
  const int64_t magnitude = int64_t(divide(uint64_t(abs(a)), uint64_t(abs(divisor))));
  return (a < 0) != (divisor < 0) ? -magnitude : magnitude;
}

// `quotient` is for a dividend that is not negative: unsigned division is much the cheaper.
index_t quotient(index_t a, index_t divisor) { return index_t(divide(unsigned_index_t(a), unsigned_index_t(divisor))); }
index_t modulo(index_t a, index_t divisor) { return a - quotient(a, divisor) * divisor; }
index_t floor_quotient(index_t a, index_t divisor) { return a < 0 ? ~quotient(~a, divisor) : quotient(a, divisor); }

// Division by a free size, as a multiplication and a shift that the host works out (Granlund and Montgomery, "Division
// by Invariant Integers using Multiplication", 1994). It stays within 32 bits, because NVIDIA's driver 580
// miscompiles the parity of a value that was cut down from 64.
int quotient(int a, uvec2 reciprocal) {
  uint high, low;
  umulExtended(uint(a) << 1, reciprocal.x, high, low);
  return int(high >> reciprocal.y);
}
int floor_quotient(int a, uvec2 reciprocal) { return a < 0 ? ~quotient(~a, reciprocal) : quotient(a, reciprocal); }

layout(buffer_reference, std430) buffer FaultRecord {
  uint site;
  int64_t index;
  int64_t extent;
};

// An address has no bounds check, so a bad index is reported and replaced before anything uses it.
int64_t checked(int64_t index, int64_t extent, uint64_t record, uint site) {
  if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
  FaultRecord fault = FaultRecord(record);
  if (atomicCompSwap(fault.site, 0u, site) == 0u) {
    fault.index = index;
    fault.extent = extent;
  }
  return 0;
}
