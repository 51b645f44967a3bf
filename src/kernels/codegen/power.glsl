
// The power and the logarithm of a float or a double, correctly rounded but for near ties. So a result that the type
// can hold is exact, and 9^0.5 is not 2.9999998 to a Floor or a Cast.
//
// They are computed in double-word arithmetic (Dekker, 1971), where a Pair is the unrounded sum of its x and y. A
// shader's fma may round twice, so products are made exact by splitting their factors instead.
#if ${is_double}
#define Real double
#define Pair dvec2
#define LN2 Pair(0.6931471805599453094LF, 2.3190468138462996e-17LF)
#define THIRD Pair(0.3333333333333333333LF, 1.8503717077085942e-17LF)
#else
#define Real float
#define Pair vec2
#define LN2 Pair(0.693147182, -1.9046543e-9)
#define THIRD Pair(0.333333343, -9.93410746e-9)
#endif
#define BY_TYPE(for_float, for_double) (${is_double} != 0 ? for_double : for_float)

Pair two_sum(Real a, Real b) {
  precise Real sum = a + b;
  precise Real from_b = sum - a;
  precise Real error = (a - (sum - from_b)) + (b - from_b);
  return Pair(sum, error);
}

Pair pair_sum(Pair a, Pair b) {
  const Pair sum = two_sum(a.x, b.x);
  return two_sum(sum.x, plus(sum.y, plus(a.y, b.y)));
}

Pair pair_product(Pair a, Pair b) {
  const Real product = times(a.x, b.x);
  precise Real rest = (a.x * b.y + a.y * b.x) - residual(product, a.x, b.x);
  return two_sum(product, rest);
}

// For a finite x above 0. With x = m 2^e and s = (m - 1) / (m + 1), it is e ln 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...).
Pair pair_logarithm(Real x) {
  int e;
  Real m = frexp(x, e);
  if (m < 0.7071) {
    m = plus(m, m);
    --e;
  }
  const Real above = minus(m, Real(1));
  const Pair below = two_sum(m, Real(1));
  const Real near = over(above, below.x);
  precise Real correction = (residual(above, near, below.x) - near * below.y) / below.x;
  const Pair s = two_sum(near, correction), s2 = pair_product(s, s);
  precise Real tail = 0;
  UNROLL for (int n = BY_TYPE(13, 25); n >= 5; n -= 2) tail = s2.x * (Real(1) / n + tail);
  const Pair half_log = pair_sum(s, pair_product(pair_product(s, s2), pair_sum(THIRD, Pair(tail, 0))));
  return pair_sum(pair_product(Pair(e, 0), LN2), 2 * half_log);
}

// With x = n ln 2 + r, it is 2^n (1 + r + r^2 / 2 + ...).
Real pair_exponential(Pair x) {
  const int n = int(roundEven(times(x.x, Real(1.442695))));
  const Pair r = pair_sum(x, pair_product(Pair(-n, 0), LN2)), half_square = pair_product(r, r) / 2;
  precise Real tail = 0;
  UNROLL for (int k = BY_TYPE(9, 15); k >= 3; --k) tail = r.x * (Real(1) / k) * (1 + tail);
  const Pair sum = pair_sum(pair_sum(Pair(1, 0), r), pair_sum(half_square, Pair(times(half_square.x, tail), 0)));
  // In two factors, since ldexp is undefined where it overflows.
  return times(ldexp(sum.x, n / 2), ldexp(Real(1), n - n / 2));
}

// That of 2^n is n times the rounded ln 2, as on the CPU provider, so that the usual log(x) / log(2) gives n back.
Real exact_logarithm(Real x) {
  if (!(x > 0 && x < INFINITY)) return logarithm(x);
  int e;
  const bool is_power_of_two = frexp(x, e) == 0.5;
  return ${is_double} == 0 && is_power_of_two ? times(Real(e - 1), LN2.x) : pair_logarithm(x).x;
}

Real power(Real base, Real exponent) {
  if (exponent == 0 || base == 1) return Real(1);
  if (is_nan(base) || is_nan(exponent)) return NAN;
  const bool whole = exponent == floor(exponent);
  // If a power can be held, so can the lower ones, and multiplying them out is exact and far quicker.
  if (whole && exponent > 0 && exponent < 32) {
    precise Real product = 1;
    UNROLL for (int bit = 1; bit < 32; bit *= 2, base = times(base, base)) {
      product *= (int(exponent) & bit) != 0 ? base : 1;
    }
    return product;
  }
  if (base < 0 && !whole && base != -INFINITY) return NAN;

  const Real size = abs(base);
  Real magnitude = size == 1 ? 1 : (size > 1) == (exponent > 0) ? INFINITY : 0;
  if (size > 0 && size < INFINITY && size != 1) {
    const Pair log_size = pair_logarithm(size);
    if (abs(times(log_size.x, exponent)) < BY_TYPE(104, 746))
      magnitude = pair_exponential(pair_product(log_size, Pair(exponent, 0)));
  }
  const bool odd = whole && exponent != 2 * floor(exponent / 2);
  return odd && has_sign_bit(base) ? -magnitude : magnitude;
}

#undef Real
#undef Pair
#undef LN2
#undef THIRD
#undef BY_TYPE
