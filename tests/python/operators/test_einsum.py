"""Einsum, against NumPy."""

import numpy as np
import pytest

from support.graphs import EXACT, Case, Graph, on_gpu, whole

EQUATIONS = [
    ("ij,jk", [(3, 5), (5, 7)]),
    (" b h q d , b h k d -> b h q k ", [(2, 3, 4, 5), (2, 3, 6, 5)]),
    ("...ij,...jk->...ki", [(2, 1, 3, 4), (1, 5, 4, 2)]),
    ("i...j,j", [(2, 3, 4), (4,)]),
    ("aB", [(2, 3)]),
    ("ii", [(4, 4)]),
    ("iji->ji", [(3, 2, 3)]),
    ("bii,bij->bj", [(2, 3, 3), (2, 3, 4)]),
    ("i,j->ij", [(3,), (4,)]),
    ("ij,ij->i", [(3, 5), (3, 5)]),
    ("ij,ij->j", [(1, 5), (3, 5)]),
    ("abc,cde->be", [(2, 3, 4), (4, 5, 2)]),
    ("ab,cd,bc,d->a", [(2, 3), (4, 5), (3, 4), (5,)]),
    ("ab,ac,ad->bcd", [(2, 3), (2, 4), (2, 2)]),
    (",i->i", [(), (3,)]),
    ("ij,jk->ik", [(3, 0), (0, 2)]),
    ("ij,jk->ik", [(0, 3), (3, 2)]),
]


def check(equation: str, operands: list[np.ndarray], **settings: object) -> None:
    expected = np.asarray(np.einsum(equation, *operands))
    Case("Einsum", *operands, equation=equation, expected=expected).check(tolerance=EXACT, **settings)


@pytest.mark.parametrize(("equation", "shapes"), EQUATIONS, ids=str)
def test_equation(equation: str, shapes: list[tuple[int, ...]]) -> None:
    check(equation, [whole(*shape, seed=seed) for seed, shape in enumerate(shapes)])


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32", "uint8"])
def test_types(dtype: str) -> None:
    check("ij,kj->ki", [whole(3, 9, dtype=dtype, most=11), whole(4, 9, dtype=dtype, most=11)], free=[False])


def test_large_integers_stay_exact() -> None:
    check("ij,j", [whole(3, 4, dtype="int64") + 2**56, whole(4, dtype="int64")], free=[False])


def test_a_partial_sum_may_exceed_half_precision() -> None:
    large, small = np.full((2, 64), 2048, np.float16), np.full(2, 2**-10, np.float16)
    Case("Einsum", large, small, equation="ij,i->i", expected=np.float16([128, 128])).check(free=[False])


def test_sizes_that_differ_are_an_error() -> None:
    g = Graph()
    session = on_gpu(g.model(g.Einsum(whole(2, 2), whole(2), equation="ii,i"), True))
    for matrix, vector, message in [((2, 3), 2, "diagonal"), ((2, 2), 3, "do not broadcast")]:
        with pytest.raises(Exception, match=f"Einsum node.*{message}"):
            session.run(None, {"x0": whole(*matrix), "x1": whole(vector)})
