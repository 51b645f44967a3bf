"""Interval arithmetic in float64: bounds on every result that fp32 arithmetic may give, element by element.

Rounding is monotonic, so a correctly rounded operation maps a point to a point, and then only one result is right.
The other operations get the errors that Vulkan allows ("Precision and Operation of SPIR-V Instructions").
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from support.sessions import Array

ULP = 2.0**-23  # At most, relative to the value.
LEAST_NORMAL = 2.0**-126


@dataclass(frozen=True)
class Interval:
    low: Array
    high: Array

    @staticmethod
    def point(values: Array | float) -> "Interval":
        return Interval(np.asarray(values, float), np.asarray(values, float))

    @staticmethod
    def spanning(*values: Array) -> "Interval":
        stacked = np.array(np.broadcast_arrays(*values), float)
        return Interval(stacked.min(0), stacked.max(0))

    @property
    def magnitude(self) -> Array:
        return np.maximum(-self.low, self.high)

    def map(self, monotonic: Callable[[Array], Array]) -> "Interval":
        return Interval.spanning(monotonic(self.low), monotonic(self.high))

    def join(self, other: "Interval") -> "Interval":
        return Interval.spanning(self.low, self.high, other.low, other.high)

    def widened(self, relative: Array | float, absolute: Array | float = 0) -> "Interval":
        return Interval(
            self.low - abs(self.low) * relative - absolute, self.high + abs(self.high) * relative + absolute
        )

    def rounded(self, dtype: str = "float32") -> "Interval":
        """A GPU may also flush a subnormal fp32 to zero."""
        nearest = self.map(lambda x: x.astype(dtype))
        return nearest.join(nearest.map(lambda x: np.where(abs(x) < LEAST_NORMAL, 0, x)))

    def within_ulps(self, ulps: Array | float) -> "Interval":
        return self.widened(ulps * ULP).rounded()


def corners(operation: Callable[[Array, Array], Array], a: Interval, b: Interval) -> Interval:
    """For an operation that is monotonic in each operand while the other stays."""
    return Interval.spanning(*(operation(x, y) for x in (a.low, a.high) for y in (b.low, b.high)))


def absolute(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0), x.magnitude)


def square(x: Interval) -> Interval:
    return absolute(x).map(np.square).rounded()


def quotient(a: Interval, b: Interval, ulps: float = 2.5) -> Interval:
    """NaN where the divisor may be 0, or is beyond the range that Vulkan vouches for."""
    is_safe = (absolute(b).low >= LEAST_NORMAL) & (b.magnitude <= 1 / LEAST_NORMAL)
    return corners(lambda x, y: np.where(is_safe, x / y, np.nan), a, b).within_ulps(ulps)


def root(x: Interval) -> Interval:
    """Vulkan defines it as the reciprocal of inversesqrt, which has 2 ULP."""
    return x.map(np.sqrt).within_ulps(2 + 2.5)


def exp_ulps(magnitude: Array | float) -> Array:
    """Past 104, the power is 0 or infinite."""
    return 3 + 2 * np.minimum(magnitude, 104)


def exp(x: Interval) -> Interval:
    return x.map(np.exp).within_ulps(exp_ulps(x.magnitude))


def log(x: Interval) -> Interval:
    return x.map(np.log).widened(3 * ULP, 2.0**-21).rounded()


def sigmoid(x: Interval) -> Interval:
    """A power, a sum and a division, whose divisor may be too large to leave more than 0."""
    return x.map(lambda v: 1 / (1 + np.exp(-v))).widened((exp_ulps(x.magnitude) + 3) * ULP, LEAST_NORMAL).rounded()


def total(x: Interval, keepdims: bool = True) -> Interval:
    """Over the last axis, in any order (Higham, Accuracy and Stability of Numerical Algorithms, section 4.2)."""
    terms = x.low.shape[-1]
    error = terms * (ULP * x.magnitude.sum(-1, keepdims=keepdims) + LEAST_NORMAL)
    return x.map(lambda v: v.sum(-1, keepdims=keepdims)).widened(0, error).rounded()


def mean(x: Interval) -> Interval:
    return quotient(total(x), Interval.point(x.low.shape[-1]))


def sum_of_products(product: Callable[[Array, Array], Array], a: Interval, b: Interval, terms: int) -> Interval:
    """`product` is bilinear. Matrix units may truncate their sums, and flush the subnormal parts of an operand."""
    a, b = a.widened(0, LEAST_NORMAL), b.widened(0, LEAST_NORMAL)
    middle_a, middle_b = (a.low + a.high) / 2, (b.low + b.high) / 2
    inherited = product(a.high - middle_a, b.magnitude) + product(abs(middle_a), b.high - middle_b)
    # Not finite if a partial sum may overflow.
    largest = product(a.magnitude, b.magnitude).astype("float32").astype(float)
    error = inherited + (terms + 2) * (ULP * largest + LEAST_NORMAL)
    return Interval.point(product(middle_a, middle_b)).widened(0, error).rounded()


def softmax(x: Interval) -> Interval:
    """Over the last axis. A share is least when its own score is least and all the others are largest."""
    terms = x.low.shape[-1]

    def share(own: Array, others: Array) -> Array:
        return 1 / np.exp(np.where(np.eye(terms), 0, others[..., None, :] - own[..., None])).sum(-1)

    # Above and below the line: a rounded difference, and its power. Then the sum and the division.
    ulps = 2 * (104 + exp_ulps(104)) + terms + 2.5
    return Interval(share(x.low, x.high), share(x.high, x.low)).widened(ulps * ULP, LEAST_NORMAL).rounded()


def normalized(x: Interval, epsilon: float, centres: bool) -> Interval:
    """Over the last axis."""
    if centres:
        x = corners(np.subtract, x, mean(x)).rounded()
    variance = mean(square(x)).map(lambda v: np.maximum(v, 0) + epsilon).rounded()
    return quotient(x, root(variance), 2.5 + 1)  # It may multiply by a reciprocal.
