// Finds out which lane holds which element of this device's cooperative matrices. Each lane loads matrices whose
// elements are their own row-major positions, and reports what it got. It then builds two operands element by element,
// as the kernels do, and reports their product.
//
// The caller gives the #version, and defines M, N, K, LANES, MOST_ELEMENTS and BFLOAT16.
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
layout(local_size_x = LANES) in;

#define Left coopmat<Operand, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Right coopmat<Operand, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

// As Report in mma_probe.cc.
struct Report {
  int elements;  // Of each lane.
  int values[MOST_ELEMENTS];
};
layout(buffer_reference, std430) writeonly buffer Reports { Report left, right, sums, product; };
layout(push_constant) uniform Parameters { Reports reports; };

#define REPORT(report, matrix)                                                     \
  if (lane == 0) report.elements = matrix.length();                                \
  for (int i = 0; i < min(matrix.length(), MOST_ELEMENTS / LANES); ++i) {          \
    report.values[lane * min(matrix.length(), MOST_ELEMENTS / LANES) + i] = int(float(matrix[i])); \
  }

const int POSITIONS = 256;
shared uvec4 operands[POSITIONS / 8];
shared vec4 floats[POSITIONS / 4];

void main() {
  const uint lane = gl_SubgroupInvocationID;
  for (uint i = lane; i < POSITIONS / 4; i += LANES) floats[i] = vec4(4 * i + uvec4(0, 1, 2, 3));
  for (uint i = lane; i < POSITIONS / 8; i += LANES) {
    for (uint pair = 0; pair < 4; ++pair) operands[i][pair] = pack_operands(8 * i + 2 * pair + uvec2(0, 1));
  }
  barrier();

  Left left;
  Right right;
  Sums sums;
  coopMatLoad(left, operands, 0, K / 8, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(right, operands, 0, N / 8, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(sums, floats, 0, N / 4, gl_CooperativeMatrixLayoutRowMajor);
  REPORT(reports.left, left)
  REPORT(reports.right, right)
  REPORT(reports.sums, sums)

  // The remainders are small enough for an exact product, and have no pattern that a permutation of bits keeps.
  Left built_left;
  Right built_right;
  for (int i = 0; i < left.length(); ++i) built_left[i] = Operand(float(int(float(left[i])) % 61));
  for (int i = 0; i < right.length(); ++i) built_right[i] = Operand(float(int(float(right[i])) % 59));
  const Sums product = coopMatMulAdd(built_left, built_right, sums);
  REPORT(reports.product, product)
}
