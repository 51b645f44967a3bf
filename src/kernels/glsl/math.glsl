
// The functions that GLSL lacks, or defines too loosely for ONNX.

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

#if PRESERVES_NAN
bool is_nan(float x) { return isnan(x); }
#else
// The driver may assume that isnan is false.
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }
#endif

// Unlike min and max, these pass NaN on. With a constant `b` they are one comparison.
float minimum(float a, float b) { return is_nan(b) || (b < a && (PRESERVES_NAN != 0 || !is_nan(a))) ? b : a; }
float maximum(float a, float b) { return is_nan(b) || (a < b && (PRESERVES_NAN != 0 || !is_nan(a))) ? b : a; }

// Never fused with the product that made `a`, whose rounding error would be left of x - max(x): in a masked row, 1e30.
float difference(float a, float b) {
  precise float rounded = a - b;
  return rounded;
}

// Corrects the quotient by what it leaves over. Halves of 12 bits multiply exactly, with or without fused arithmetic.
float exact_quotient(float a, float b) {
  precise float near = a / b;
  const vec2 high = uintBitsToFloat(floatBitsToUint(vec2(near, b)) & 0xfffff000u);
  precise vec2 low = vec2(near, b) - high;
  precise float left = a - high.x * high.y - high.x * low.y - low.x * high.y - low.x * low.y;
  precise float corrected = near + left / b;
  return near == 0.0 || is_nan(corrected) ? near : corrected;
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
// packHalf2x16 truncates on some GPUs, so these convert.
uint pack_halves(vec2 pair) { return packFloat2x16(f16vec2(pair)); }
uvec4 pack_halves(vec4 low, vec4 high) {
  return uvec4(pack_halves(low.xy), pack_halves(low.zw), pack_halves(high.xy), pack_halves(high.zw));
}
vec4 unpack_halves(uvec2 bits) { return vec4(unpackFloat2x16(bits.x), unpackFloat2x16(bits.y)); }

// Drivers drop a conversion that is undone at once, so this rounds by hand: to 11 bits, or to a multiple of 2^-24.
float round_to_half(float x) {
  if (abs(x) >= 65520.0) return x * INFINITY;
  const int step = max(int(bitfieldExtract(floatBitsToUint(x), 23, 8)) - 137, -24);
  return is_nan(x) ? x : ldexp(roundEven(ldexp(x, -step)), step);
}
#endif

// The built-in has a small absolute error near 1, which is a large relative one. There, log x = 2 atanh(s).
float logarithm(float x) {
  const float s = (x - 1.0) / (x + 1.0);
  const float s2 = s * s;
  const float near_one = 2.0 * s * (1.0 + s2 * (1.0 / 3.0 + s2 * (1.0 / 5.0 + s2 * (1.0 / 7.0 + s2 / 9.0))));
  return x < 0.0 ? NAN : x == 0.0 ? -INFINITY : abs(x - 1.0) < 0.3 ? near_one : log(x);
}

// |x| in quarter turns, modulo 4, with 62 bits after the point. Of the bits of 2 / pi, earlier ones would only add whole
// turns, and later ones too little to matter. For |x| of 2^-38 and more.
uint64_t quarter_turns_in(float x) {
  const uint bits = floatBitsToUint(x);
  const int first = int(bitfieldExtract(bits, 23, 8)) - 88;
  const uint64_t words[] = {0UL, 0xa2f9836e4e441529UL, 0xfc2757d1f534ddc0UL, 0xdb6295993c439041UL, 0xfe5163abdebbc561UL};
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
  const float r = is_small ? x : float(int64_t(turns << 2)) * 8.51530395e-20;  // pi / 2 / 2^64
  const float r2 = r * r;
  const float odd = r + r * r2 * (-1.0 / 6.0 + r2 * (1.0 / 120.0 + r2 * (-1.0 / 5040.0 + r2 / 362880.0)));
  const float even = 1.0 + r2 * (-0.5 + r2 * (1.0 / 24.0 + r2 * (-1.0 / 720.0 + r2 / 40320.0)));
  const int quadrant = int((turns + (1UL << 61)) >> 62) + quarter_turns;
  const float value = (quadrant & 1) == 0 ? odd : even;
  return (quadrant & 2) == 0 ? value : -value;
}
float sine(float x) { return sine_after(x, 0); }
float cosine(float x) { return sine_after(x, 1); }

// The built-in overflows to NaN, and cancels near 0.
float hyperbolic_tangent(float x) {
  const float x2 = x * x;
  const float near_zero = x + x * x2 * (-1.0 / 3.0 + x2 * (2.0 / 15.0 + x2 * (-17.0 / 315.0 + x2 * (62.0 / 2835.0))));
  const float decay = exp(-2.0 * abs(x));
  const float far = (1.0 - decay) / (1.0 + decay);
  return abs(x) < 0.25 ? near_zero : x < 0.0 ? -far : far;
}

// 1 - erf |x|. The exponent is a minimax fit, weighted so that the result is good to 2e-8, and it falls all the way.
float error_tail(float x) {
  const float t = abs(x);
  const float rest =
      0.0282536822 + t * (-0.000774631092 + t * (-0.00148944067 + t * (0.000445507322 + t * -4.53585557e-5)));
  return exp2(t * (-1.62790859 + t * (-0.918416393 + t * (-0.148481616 + t * rest))));
}

// Near 0 that error is not small beside the result, so the series takes over.
float error_function(float x) {
  const float x2 = x * x;
  const float near_zero = x * (1.12837917 + x2 * (-0.376126389 + x2 * (0.112837917 + x2 * -0.0268661706)));
  const float far = 1.0 - error_tail(x);
  return abs(x) < 0.25 ? near_zero : x < 0.0 ? -far : far;
}

// The heart of Gelu needs no series, and does not cancel for a negative x.
float one_plus_error_function(float x) {
  const float tail = error_tail(x);
  return x < 0.0 ? tail : 2.0 - tail;
}

// The built-in is undefined for a base that is not positive.
float power(float base, float exponent) {
  if (exponent == 0.0 || base == 1.0) return 1.0;
  const bool whole = exponent == floor(exponent);
  // Small whole powers are multiplied out, so that 10^3 is not 999.9999 to a Floor or a Cast.
  if (whole && abs(exponent) < 32.0) {
    float product = 1.0;
    UNROLL for (int bit = 1; bit < 32; bit *= 2, base *= base) product *= (int(abs(exponent)) & bit) != 0 ? base : 1.0;
    return exponent < 0.0 ? 1.0 / product : product;
  }
  const bool odd = whole && exponent != 2.0 * floor(0.5 * exponent);
  if (base < 0.0 && !whole && base != -INFINITY) return NAN;
  const float magnitude = abs(base) == 1.0 && !is_nan(exponent) ? 1.0 : exp(exponent * logarithm(abs(base)));
  return odd && floatBitsToInt(base) < 0 ? -magnitude : magnitude;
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
