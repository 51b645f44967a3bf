"""Without matrix units, products keep short partial sums in fp16. These check that their range costs no answer.

A tile that may have left that range is computed again in fp32. Operands that are small whole numbers times a power of
two then give exact results, and normal ones show by their error which way a tile was computed.
"""

import numpy as np
import pytest

from support.devices import PACKED_HALVES, on_devices
from support.graphs import EXACT, INF, NAN, Graph, Weight, assert_close, normal, unoptimized, whole
from support.plans import plan_of, split_k_of, strategies_in, strategy_of
from support.sessions import Array, gpu_only, traced

pytestmark = on_devices(f"{PACKED_HALVES},many_units")

M, N, K = 40, 36, 96


class Product:
    """Of float16 operands into float32, so that no range check widens it, and no store rounds it."""

    def __init__(self, b: Array, *, is_weight: bool = False, m: int = M) -> None:
        g = Graph()
        self._b = {} if is_weight else {"x1": np.float16(b)}
        product = g.MatMul(np.zeros((m, len(b)), np.float16), Weight(np.float16(b)) if is_weight else np.float16(b))
        self._session, self._trace = traced(g.model(g.Cast(product, to=1), False), unoptimized(gpu_only()))

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        (result,) = self._session.run(None, {"x0": np.float16(a)} | (self._b if b is None else {"x1": np.float16(b)}))
        for program in self._trace.read()["programs"]:
            (self.variant,) = (dispatch["variant"] for dispatch in program["dispatches"])
        if strategy_of(self.variant) != "simt_packed":
            pytest.skip("the GPU does not multiply in fp16")
        return result


def exact(a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.float32(np.float64(np.float16(a)) @ np.float64(np.float16(b)))


def error_of(result: Array, expected: Array) -> float:
    return float(np.linalg.norm(result - expected) / np.linalg.norm(expected))


def scaled(array: Array, index: object, factor: float) -> Array:
    array = array.copy()
    array[index] *= factor
    return array


A, B = whole(M, K), whole(K, N, seed=1)
TINY = 2.0**-14  # The least normal half. Its square is less than half of the least half.
ALL, COLUMN = np.s_[:], np.s_[:, 34]


def cancelling() -> tuple[Array, Array]:
    """One product is 2^16, and another, far along K, takes it off again."""
    a, b = A.copy(), B.copy()
    a[:, [0, -1]] = b[[0, -1]] = 0
    a[37, [0, -1]], b[[0, -1], 5] = 256, (256, -256)
    return a, b


def peaks_that_do_not_meet() -> tuple[Array, Array]:
    a, b = A * TINY, B * TINY
    a[:, :2], b[:2] = (1, 0), [[0], [1]]
    return a, b


def with_element(value: float) -> tuple[Array, Array]:
    a = A.copy()
    a[3, 50] = value
    return a, B


OUT_OF_RANGE = {
    "one product overflows": cancelling(),
    "only sums overflow": (np.full((M, K), 100), np.full((K, N), 100)),
    "every product underflows": (A * TINY, B * TINY),
    "sums are subnormal": (A * 2.0**-13, B * 2.0**-12),
    "one row underflows": (scaled(A * 2.0**6, 17, 2.0**-24), B * 2.0**-8),
    "one column underflows": (A * 2.0**-8, scaled(B * 2.0**6, COLUMN, 2.0**-24)),
    "one sum underflows": (scaled(A, 17, TINY), scaled(B, COLUMN, TINY)),
    "the peaks do not meet": peaks_that_do_not_meet(),
    "an operand is subnormal": (A * 2.0**-24, B * 2.0**14),
    "an operand is infinite": with_element(INF),
    "an operand is NaN": with_element(NAN),
}


def test_sums_beyond_the_range_of_fp16_are_exact() -> None:
    product = Product(B)
    for name, (a, b) in OUT_OF_RANGE.items():
        assert_close([product(a, b)], [exact(a, b)], EXACT, f"where {name}")


def test_each_part_of_a_split_k_is_checked() -> None:
    a, b = whole(9, 2048), whole(2048, 12, seed=1)
    product = Product(b, m=9)
    first, last = np.s_[..., :8], np.s_[..., -8:]
    for lhs, rhs in [(scaled(a, first, 2.0**13), b), (scaled(a, last, 2.0**13), b), (a * TINY, b * TINY)]:
        assert_close([product(lhs, rhs)], [exact(lhs, rhs)], EXACT)
    assert split_k_of(product.variant) > 1


@pytest.mark.parametrize("k", [K, 4096])
def test_the_error_does_not_grow_with_k(k: int) -> None:
    """Positive terms are the worst for a long sum in fp16, which would stop growing."""
    product = Product(normal(k, N))
    for make in (np.positive, np.abs):
        a, b = make(normal(M, k)), make(normal(k, N, seed=1))
        assert 1e-5 < error_of(product(a, b), exact(a, b)) < 1e-3


def test_rows_and_columns_of_zeros_are_no_cause_to_compute_again() -> None:
    a, b = normal(M, K), normal(K, N, seed=1)
    product = Product(b)
    expected = scaled(scaled(product(a, b), 17, 0), COLUMN, 0)
    assert_close([product(scaled(a, 17, 0), scaled(b, COLUMN, 0))], [expected], EXACT)


def test_a_tiny_column_of_a_weight_is_scaled_into_range() -> None:
    """So the other columns are not computed again, and its own keeps its digits."""
    a, b = normal(M, K) / 16, np.float32(np.float16(normal(K, N, seed=1)))
    tiny = scaled(b, COLUMN, 2.0**-14)
    result, usual = Product(tiny, is_weight=True)(a), Product(b, is_weight=True)(a)
    assert_close([result[:, :34]], [usual[:, :34]], EXACT)
    assert error_of(result[COLUMN], exact(a, tiny)[COLUMN]) < 1e-3


def test_a_weight_that_fp16_cannot_hold_is_scaled_to_where_its_sums_fit() -> None:
    a, b = normal(M, K) * 8, normal(K, N, seed=1) * 1e-9
    g = Graph()
    session, _ = traced(g.model(g.MatMul(a, Weight(b)), False), unoptimized(gpu_only()), precision="fp16")
    (result,) = session.run(None, g.inputs)
    assert error_of(result, a @ b) < 1e-3
    # Sums in fp32 would be those of the rounded operands.
    assert error_of(result * 2.0**30, exact(a, b * 2.0**30)) > 1e-5


def test_a_weight_with_tiny_rows_gets_float_sums() -> None:
    """Large features may meet those rows, so it is scaled as high as it goes, where sums in fp16 would overflow."""
    scales = np.repeat(np.float32([1, 2**-26]), K // 2)
    a, b = A / scales / 2**13, B * scales[:, None]
    g = Graph()
    product = g.MatMul(a, Weight(b))
    g.check(product, [A @ B / 2**13], tolerance=EXACT, free=[False], precision="fp16")
    assert strategies_in(plan_of(g, product, precision="fp16")) == {"simt"}
