
// The functions that GLSL lacks, or defines too loosely for ONNX.
//
// All arithmetic here is `precise`, and each fused multiply-add is written out. Otherwise a driver would regroup the
// arithmetic of fused nodes, so that (x + 1) + 1e-8 loses its 1e-8, and one formula could give two values in two
// shaders.

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

#if PRESERVES_NAN
bool is_nan(float x) { return isnan(x); }
#else
// The driver may assume that isnan is false.
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }
#endif
bool is_finite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u; }

// Unlike min and max, these pass NaN on. With a constant `b` they are one comparison.
float minimum(float a, float b) { return is_nan(b) || (b < a && (PRESERVES_NAN != 0 || !is_nan(a))) ? b : a; }
float maximum(float a, float b) { return is_nan(b) || (a < b && (PRESERVES_NAN != 0 || !is_nan(a))) ? b : a; }

// As functions, so that `precise` does not spread back to whatever made the operands.
#define ARITHMETIC(T)                                           \
  T plus(T a, T b) { precise T result = a + b; return result; }  \
  T minus(T a, T b) { precise T result = a - b; return result; } \
  T times(T a, T b) { precise T result = a * b; return result; } \
  T over(T a, T b) { precise T result = a / b; return result; }
ARITHMETIC(float)

// A driver may turn a division by a constant into a product that is no longer precise, and then merge it with a scale
// before it, so that x / 1e36 / 1e12 is x * 0. This one is made of precise products. The reciprocal is kept normal.
float precise_quotient(float a, float b) {
  const float scale = abs(b) > 1e30 ? 1.0 / 4294967296.0 : abs(b) < 1e-30 ? 4294967296.0 : 1.0;
  return times(times(a, over(1.0, times(b, scale))), scale);
}

bool has_sign_bit(float x) { return floatBitsToInt(x) < 0; }
// The leading half of the digits. Such halves multiply exactly.
float high_part(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

// near - a * b, with no rounding error if the two nearly cancel (Dekker's product).
#define RESIDUAL(T)                                                                                 \
  T residual(T near, T a, T b) {                                                                    \
    const T a_high = high_part(a), b_high = high_part(b);                                           \
    precise T a_low = a - a_high, b_low = b - b_high;                                               \
    precise T left = near - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low;      \
    return left;                                                                                    \
  }
RESIDUAL(float)

#define TWO_TO_64 18446744073709551616.0

// These two correct the built-in's result by one step of Newton's method.
float exact_quotient(float a, float b) {
  // A tiny operand's residual would be subnormal.
  const bool lifts_a = abs(a) < 1e-20, lifts_b = abs(b) < 1e-20;
  a = times(a, lifts_a ? TWO_TO_64 : 1.0);
  b = times(b, lifts_b ? TWO_TO_64 : 1.0);
  const float near = precise_quotient(a, b);
  precise float corrected = near + precise_quotient(residual(a, near, b), b);
  const float undo = lifts_a == lifts_b ? 1.0 : lifts_b ? TWO_TO_64 : 1.0 / TWO_TO_64;
  return times(near == 0.0 || is_nan(corrected) ? near : corrected, undo);
}

float exact_root(float x) {
  const bool is_tiny = x < 1e-18;  // Its residual would be subnormal.
  const float square = is_tiny ? times(x, TWO_TO_64) : x, near = sqrt(square);
  precise float corrected = near + residual(square, near, near) / (near + near);
  return times(near == 0.0 || is_nan(corrected) ? near : corrected, is_tiny ? 1.0 / 4294967296.0 : 1.0);
}

// Long division, in which every subtraction is exact.
#define REMAINDER(T)                                                                        \
  T remainder(T a, T b) {                                                                   \
    if (is_nan(a) || is_nan(b) || abs(a) == INFINITY || b == 0.0) return NAN;               \
    if (abs(a) < abs(b)) return a;                                                          \
    int top, bottom;                                                                        \
    T rest = frexp(abs(a), top);                                                            \
    const T divisor = frexp(abs(b), bottom);                                                \
    for (; top > bottom; --top) rest = 2.0 * (rest < divisor ? rest : rest - divisor);      \
    rest = ldexp(rest < divisor ? rest : rest - divisor, bottom - 1) * 2.0;                 \
    return a < 0.0 ? -rest : rest;                                                          \
  }
REMAINDER(float)

bvec4 bools_in(uint word) { return bvec4(word & uvec4(0xffu, 0xff00u, 0xff0000u, 0xff000000u)); }

#if USES_FLOAT16
// Drivers drop a conversion that is undone at once, so this rounds by hand: to 11 bits, or to a multiple of 2^-24. It
// has no branch and no ldexp, with which it took a microsecond for each value of a GEMM's epilogue on an H200.
float round_to_half(float x) {
  const uint step_exponent = clamp(bitfieldExtract(floatBitsToUint(x), 23, 8), 127u - 14u, 127u + 15u) - 10u;
  const float steps = roundEven(times(x, uintBitsToFloat((254u - step_exponent) << 23)));
  const float rounded = times(steps, uintBitsToFloat(step_exponent << 23));
  return mix(rounded, times(x, INFINITY), abs(x) >= 65520.0);
}

#if FLOAT16_ARITHMETIC
// packHalf2x16 truncates on some GPUs, so these convert.
uint pack_halves(vec2 pair) { return packFloat2x16(f16vec2(pair)); }
vec4 unpack_halves(uvec2 bits) { return vec4(unpackFloat2x16(bits.x), unpackFloat2x16(bits.y)); }
#else
// Once a value is rounded, it does not matter that packHalf2x16 may truncate.
uint pack_halves(vec2 pair) { return packHalf2x16(vec2(round_to_half(pair.x), round_to_half(pair.y))); }
vec4 unpack_halves(uvec2 bits) { return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y)); }
#endif

uvec4 pack_halves(vec4 low, vec4 high) {
  return uvec4(pack_halves(low.xy), pack_halves(low.zw), pack_halves(high.xy), pack_halves(high.zw));
}
#endif

float exponential(float x) { return exp2(times(x, 1.44269504)); }

// The built-in has a small absolute error near 1, which is a large relative one. There, log x = 2 atanh(s).
float logarithm(float x) {
  precise float s = (x - 1.0) / (x + 1.0), s2 = s * s;
  precise float near_one = s * fma(s2, fma(s2, fma(s2, fma(s2, 2.0 / 9.0, 2.0 / 7.0), 2.0 / 5.0), 2.0 / 3.0), 2.0);
  return x < 0.0 ? NAN : x == 0.0 ? -INFINITY : abs(minus(x, 1.0)) < 0.3 ? near_one : times(log2(x), 0.693147181);
}

// Payne-Hanek range reduction. |x| in quarter turns, modulo 4, with 62 bits after the point. Of the bits of 2 / pi,
// earlier ones would only add whole turns, and later ones too little to matter. For |x| of 2^-38 and more.
uint64_t quarter_turns_in(float x) {
  const uint bits = floatBitsToUint(x);
  const int first = int(bitfieldExtract(bits, 23, 8)) - 88;
  const uint64_t words[] = {0UL, 0xa2f9836e4e441529UL, 0xfc2757d1f534ddc0UL,
                            0xdb6295993c439041UL, 0xfe5163abdebbc561UL};
  uint64_t window[2];
  UNROLL for (int i = 0; i < 2; ++i) {
    const uint64_t high = first < 64 ? words[i] : first < 128 ? words[i + 1] : words[i + 2];
    const uint64_t low = first < 64 ? words[i + 1] : first < 128 ? words[i + 2] : words[i + 3];
    window[i] = high << (first & 63) | low >> 1 >> (~first & 63);
  }
  const uint mantissa = (bits & 0x7fffffu) | 0x800000u;
  return window[0] * mantissa + ((window[1] >> 32) * mantissa >> 32);
}

// The built-ins need only be right to 2^-11, and only within a turn. This takes whole quarter turns off, and then sums
// the series.
float sine_after(float x, int quarter_turns) {
  if (is_nan(x) || abs(x) == INFINITY) return NAN;
  const bool is_small = abs(x) < 0.75;
  const uint64_t turns = is_small ? 0UL : x < 0.0 ? -quarter_turns_in(x) : quarter_turns_in(x);
  const float r = is_small ? x : times(float(int64_t(turns << 2)), 8.51530395e-20);  // pi / 2 / 2^64
  precise float r2 = r * r;
  precise float odd = fma(r * r2, fma(r2, fma(r2, fma(r2, 1.0 / 362880.0, -1.0 / 5040.0), 1.0 / 120.0), -1.0 / 6.0), r);
  precise float even = fma(r2, fma(r2, fma(r2, fma(r2, 1.0 / 40320.0, -1.0 / 720.0), 1.0 / 24.0), -0.5), 1.0);
  const int quadrant = int((turns + (1UL << 61)) >> 62) + quarter_turns;
  const float value = (quadrant & 1) == 0 ? odd : even;
  return (quadrant & 2) == 0 ? value : -value;
}
float sine(float x) { return sine_after(x, 0); }
float cosine(float x) { return sine_after(x, 1); }

// The built-in overflows to NaN, and cancels near 0.
float hyperbolic_tangent(float x) {
  precise float x2 = x * x;
  precise float near_zero =
      fma(x * x2, fma(x2, fma(x2, fma(x2, 62.0 / 2835.0, -17.0 / 315.0), 2.0 / 15.0), -1.0 / 3.0), x);
  const float decay = exp2(times(abs(x), -2.88539008));
  precise float far = (1.0 - decay) / (1.0 + decay);
  return abs(x) < 0.25 ? near_zero : x < 0.0 ? -far : far;
}

// 1 - erf |x|. The exponent is a minimax fit, weighted so that the result is good to 2e-8, and it falls all the way.
float error_tail(float x) {
  const float t = abs(x);
  precise float rest =
      fma(t, fma(t, fma(t, fma(t, -4.53585557e-5, 0.000445507322), -0.00148944067), -0.000774631092), 0.0282536822);
  precise float exponent = t * fma(t, fma(t, fma(t, rest, -0.148481616), -0.918416393), -1.62790859);
  return exp2(exponent);
}

// Near 0 that error is not small beside the result, so the series takes over.
float error_function(float x) {
  precise float x2 = x * x;
  precise float near_zero = x * fma(x2, fma(x2, fma(x2, -0.0268661706, 0.112837917), -0.376126389), 1.12837917);
  const float far = minus(1.0, error_tail(x));
  return abs(x) < 0.25 ? near_zero : x < 0.0 ? -far : far;
}

float complementary_error_function(float x) {
  const float tail = error_tail(x);
  return x > 0.0 ? tail : minus(2.0, tail);
}

// By squaring. A negative power of anything but 1 and -1 truncates to 0.
#define INTEGER_POWER(T)                                                                    \
  T power(T base, T exponent) {                                                             \
    if (exponent < T(0) && base != T(1) && base != T(-1)) return T(0);                      \
    T result = T(1);                                                                        \
    for (uint64_t rest = uint64_t(exponent); rest != 0; rest >>= 1, base *= base) {         \
      if ((rest & 1) != 0) result *= base;                                                  \
    }                                                                                       \
    return result;                                                                          \
  }
INTEGER_POWER(int)
INTEGER_POWER(uint)
INTEGER_POWER(int64_t)
INTEGER_POWER(uint64_t)
