// Finds out whether this device's fragments have the layout that kernels/codegen/mma.glsl describes. Each
// thread reads a matrix whose elements are their own positions, and counts those that it did not expect.
//
// The caller gives the #version, and defines BFLOAT16 as 0 or 1.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#pragma use_vulkan_memory_model
#if BFLOAT16
#extension GL_EXT_bfloat16 : require
#define Operand bfloat16_t
#define pack_operands(pair) (floatBitsToUint(float((pair).x)) >> 16 | floatBitsToUint(float((pair).y)))
#else
#define Operand float16_t
#define pack_operands(pair) packFloat2x16(f16vec2(pair))
#endif
layout(local_size_x = 32) in;

layout(buffer_reference, std430) writeonly buffer Mismatches { uint of_thread[32]; };
layout(push_constant) uniform Parameters { Mismatches mismatches; };

shared uvec4 operands[32];
shared vec4 floats[64];

void main() {
  const uint thread = gl_SubgroupInvocationID;
  for (uint i = 0; i < 4; ++i) operands[thread][i] = pack_operands(8 * thread + 2 * i + uvec2(0, 1));
  for (uint i = 0; i < 2; ++i) floats[2 * thread + i] = vec4(8 * thread + 4 * i + uvec4(0, 1, 2, 3));
  barrier();

  coopmat<Operand, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA> left;
  coopmat<Operand, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB> right;
  coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator> sums;
  coopMatLoad(left, operands, 0, 2, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(right, operands, 0, 2, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(sums, floats, 0, 4, gl_CooperativeMatrixLayoutRowMajor);

  uint count = left.length() == 8 && right.length() == 8 && sums.length() == 8 ? 0 : 1;
  for (int i = 0; i < 8 && count == 0; ++i) {
    const uint quad = thread / 4, pair = 2 * (thread % 4) + i % 2, second = i / 2 % 2 * 8, third = i / 4 * 8;
    const float in_left = 16 * (quad + third) + pair + second;
    const float in_right = 16 * (pair + second) + quad + third;
    if (float(left[i]) != in_left || sums[i] != in_left || float(right[i]) != in_right) ++count;
  }
  mismatches.of_thread[thread] = count;
}
