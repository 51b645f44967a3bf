
// math.glsl for float64, of which GLSL has only the arithmetic and sqrt.

// glslang keeps one width for each execution mode, so only fp32 can ask that NaN be preserved.
bool is_nan(double x) { return (doubleBitsToUint64(x) & 0x7fffffffffffffffUL) > 0x7ff0000000000000UL; }
double minimum(double a, double b) { return is_nan(b) || (b < a && !is_nan(a)) ? b : a; }
double maximum(double a, double b) { return is_nan(b) || (a < b && !is_nan(a)) ? b : a; }
REMAINDER(double)
ARITHMETIC(double)

bool has_sign_bit(double x) { return doubleBitsToInt64(x) < 0; }
double high_part(double x) { return uint64BitsToDouble(doubleBitsToUint64(x) & 0xfffffffff8000000UL); }
RESIDUAL(double)

// A whole multiple of the first is exact, and the second is what it lacks.
const double LN2_HIGH = 0.693147180369123816490LF, LN2_LOW = 1.90821492927058770002e-10LF;

// For |x| up to 1/2.
double exp_minus_one(double x) {
  precise double sum = 0.0;
  for (int n = 16; n > 0; --n) sum = x / n * (1.0 + sum);
  return sum;
}

double exponential(double x) {
  if (is_nan(x) || abs(x) > 746.0) return x < 0.0 ? 0.0 : x * INFINITY;
  const int doublings = int(roundEven(x * 1.4426950408889634LF));
  precise double rest = x - doublings * LN2_HIGH - doublings * LN2_LOW;
  // In two factors, since ldexp is undefined where it overflows.
  precise double result = ldexp(1.0 + exp_minus_one(rest), doublings / 2) * ldexp(1.0LF, doublings - doublings / 2);
  return result;
}

double logarithm(double x) {
  if (is_nan(x) || x <= 0.0 || x == INFINITY) return x < 0.0 ? NAN : x == 0.0 ? -INFINITY : x;
  int doublings;
  double rest = frexp(x, doublings);
  if (rest < 0.7071) {
    rest *= 2.0;
    --doublings;
  }
  precise double s = (rest - 1.0) / (rest + 1.0);
  precise double sum = 0.0;
  for (int n = 23; n > 0; n -= 2) sum = 2.0LF / n + s * s * sum;
  precise double result = doublings * LN2_HIGH + (s * sum + doublings * LN2_LOW);
  return result;
}

// The bits of 2 / pi, from 64 places before the point.
const uint64_t TWO_OVER_PI[] = {
    0x0000000000000000UL, 0xa2f9836e4e441529UL, 0xfc2757d1f534ddc0UL, 0xdb6295993c439041UL, 0xfe5163abdebbc561UL,
    0xb7246e3a424dd2e0UL, 0x06492eea09d1921cUL, 0xfe1deb1cb129a73eUL, 0xe88235f52ebb4484UL, 0xe99c7026b45f7e41UL,
    0x3991d639835339f4UL, 0x9c845f8bbdf9283bUL, 0x1ff897ffde05980fUL, 0xef2f118b5a0a6d1fUL, 0x6d367ecf27cb09b7UL,
    0x4f463f669e5fea2dUL, 0x7527bac7ebe5f17bUL, 0x3d0739f78a5292eaUL, 0x6bfb5fb11f8d5d08UL};

uint64_t two_over_pi_from(int first) {
  return TWO_OVER_PI[first / 64] << (first & 63) | TWO_OVER_PI[first / 64 + 1] >> 1 >> (~first & 63);
}

uint64_t high_product(uint64_t a, uint64_t b) {
  const uint64_t middle = (a >> 32) * uint(b) + (uint64_t(uint(a)) * uint(b) >> 32);
  return (a >> 32) * (b >> 32) + (middle >> 32) + ((b >> 32) * uint(a) + uint(middle) >> 32);
}

// As for a float, with 126 bits after the point.
double sine_after(double x, int quarter_turns) {
  if (is_nan(x) || abs(x) == INFINITY) return NAN;
  precise double r = x;
  if (abs(x) >= 0.75) {
    const uint64_t bits = doubleBitsToUint64(abs(x));
    const uint64_t mantissa = (bits & 0xfffffffffffffUL) | 1UL << 52;
    const int first = int(bits >> 52) - 1013;
    const uint64_t tail = two_over_pi_from(first + 64);
    const uint64_t turns = mantissa * two_over_pi_from(first) + high_product(mantissa, tail);
    const double sign = x < 0.0 ? -1.0 : 1.0;
    r = sign * (double(int64_t(turns << 2)) + ldexp(double(mantissa * tail), -62)) * ldexp(1.5707963267948966LF, -64);
    quarter_turns += int(sign) * int((turns + (1UL << 61)) >> 62);
  }
  const bool odd = (quarter_turns & 1) == 0;
  precise double sum = 1.0;
  for (int n = odd ? 19 : 18; n > 1; n -= 2) sum = 1.0 - r * r / (n * (n - 1)) * sum;
  if (odd) sum *= r;
  return (quarter_turns & 2) == 0 ? sum : -sum;
}
double sine(double x) { return sine_after(x, 0); }
double cosine(double x) { return sine_after(x, 1); }

double hyperbolic_tangent(double x) {
  precise double decay = abs(x) < 0.25 ? exp_minus_one(-2.0 * abs(x)) : exponential(-2.0 * abs(x)) - 1.0;
  return over(x < 0.0 ? decay : -decay, plus(2.0LF, decay));
}

// The series whose terms all have one sign.
double error_function(double x) {
  if (is_nan(x) || abs(x) > 6.0) return is_nan(x) ? x : sign(x);
  precise double sum = 0.0;
  for (int n = 2 * int(20.0 + 16.0 * abs(x)) + 1; n > 1; n -= 2) sum = 2.0 * x * x / n * (1.0 + sum);
  precise double result = 1.1283791670955126LF * x * (1.0 + sum) * exponential(times(-x, x));
  return clamp(result, -1.0, 1.0);
}

double complementary_error_function(double x) { return minus(1.0LF, error_function(x)); }
