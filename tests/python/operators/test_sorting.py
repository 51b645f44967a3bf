"""TopK, Unique, Compress and NonMaxSuppression, at the lengths where their algorithms change."""

import numpy as np
import pytest

from support.graphs import EXACT, INF, NAN, Case, Graph, assert_runs_match, counted, int64s, normal, on_gpu, whole
from support.sessions import floats

EXTREMES = int64s(2**53 + 1, -(2**63), 2**53, 2**63 - 1, -1, 2**32, 0)


def top_k(x: np.ndarray, k: int, axis: int = -1, largest: int = 1) -> Case:
    order = np.argsort(~x if largest and x.dtype.kind != "f" else -x if largest else x, axis, kind="stable")
    order = order.take(range(k), axis)
    expected = [np.take_along_axis(x, order, axis), order]
    return Case("TopK", x, [k], axis=axis, largest=largest, outputs=2, expected=expected)


CASES = [
    top_k(whole(3, 1024, most=50), 1024),
    top_k(whole(2, 1025, most=50), 256, largest=0),
    top_k(whole(9000, most=900), 200),
    top_k(whole(5003, 2, most=900, dtype="int16"), 4000, axis=0),
    top_k(whole(300, 5, 2, dtype="uint8"), 2, axis=1),
    top_k(normal(7, 33, dtype="float64"), 4),
    top_k(normal(2, 40, dtype="float16"), 40, largest=0),
    top_k(EXTREMES, 7),
    top_k(EXTREMES.astype(np.uint64), 3, largest=0),
    top_k(floats(0, -0.0, INF, -INF, 0, 1e-40, -1e-40), 7),
    top_k(normal(3, 4), 0),
    top_k(normal(0, 4), 2),
    Case("TopK", floats(1, NAN, INF), [2], outputs=2, expected=[floats(NAN, INF), int64s(1, 2)]),
    Case("TopK", normal(3, 6), k=2, axis=0, outputs=2, opset=7),
    Case("Unique", whole(3000, most=700), outputs=4),
    Case("Unique", whole(40, 40, most=900, dtype="int64") << 40, sorted=0, outputs=4),
    Case("Unique", whole(3, 60, most=1, dtype="int8"), axis=1, sorted=0, outputs=4),
    Case("Unique", whole(9, 2, 1, most=1), axis=0, outputs=4),
    Case("Unique", floats(), outputs=4, expected=[floats(), int64s(), int64s(), int64s()]),
    Case("Compress", normal(20_001), whole(20_001) > 0),
    Case("Compress", normal(3, 5, 2), whole(4) > 0, axis=-2),
    Case("Compress", normal(3, 2), np.zeros(3, bool), axis=0),
    Case("NonZero", whole(3, 7001, most=1)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(case: Case) -> None:
    case.check(tolerance=EXACT)


def test_k_and_the_length_may_change_with_few_programs() -> None:
    g = Graph()
    source = g.model(g.TopK(normal(2, 5), int64s(1), outputs=2), True)
    session = on_gpu(source)
    sizes = [(5, 1), (1000, 999), (31, 7), (2049, 300), (7000, 6000), (4097, 4097), (1500, 3), (1800, 9)]
    with counted() as growth:
        assert_runs_match(session, source, *[(normal(2, n), int64s(k)) for n, k in sizes])
    assert growth["programs_built"] <= 3
    with pytest.raises(Exception, match="k is 6, for an axis of size 5"):
        session.run(None, {"x0": normal(2, 5), "x1": int64s(6)})


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_of_many_boxes(centred: int) -> None:
    def run(images: int, classes: int, count: int, most: int, overlap: float, score: float) -> list[np.ndarray]:
        corners = whole(images, count, 2, most=20)
        sizes = whole(images, count, 2, most=4, seed=1) + 8
        boxes = np.concatenate([corners, sizes if centred else corners - sizes], 2)
        return [boxes, whole(images, classes, count, most=99), int64s(most), floats(overlap), floats(score)]

    g = Graph()
    source = g.model(g.NonMaxSuppression(*run(1, 1, 1, 1, 0, 0), center_point_box=centred), True)
    runs = [(2, 3, 200, 2**62, 0.5, -50), (1, 2, 1100, 70, 0.25, -90), (2, 2, 64, 3, 0, 0), (1, 1, 9, 5, 0.5, 100)]
    assert_runs_match(on_gpu(source), source, *(run(*settings) for settings in runs), run(1, 1, 9, 0, 0.5, 0))
