"""Scatters, whose updates may collide, and the operators built on them."""

import numpy as np
import pytest

from support.graphs import EXACT, NAN, Case, Graph, counting, int64s, on_gpu, whole
from support.sessions import floats

ROWS = whole(1500, 1, most=6, dtype="int64")
TOKENS = {"ngram_counts": [0, 3], "ngram_indexes": [4, 0, 1, 3, 2], "pool_int64s": [2, 0, 1, 1, 2, 0, 0]}

CASES = [
    Case("ScatterND", whole(7, 5), ROWS, counting(1500, 5)),
    *(Case("ScatterND", whole(7, 5), ROWS, whole(1500, 5), reduction=name) for name in ("add", "max", "min")),
    Case("ScatterND", whole(7, 2, dtype="int64"), ROWS[:50], whole(50, 2, dtype="int64") | 1, reduction="mul"),
    Case(
        "ScatterND", whole(3, 4, dtype="float16"), int64s(-1, 2, 0, -4).reshape(2, 1, 2), whole(2, 1, dtype="float16")
    ),
    Case("ScatterND", counting(3, 4), np.zeros((0, 1), np.int64), counting(0, 4)),
    Case("ScatterND", counting(2, 3), int64s(1), floats(7, 8, 9)),
    Case("ScatterND", whole(7) > 0, ROWS[:9], whole(9) > 0, reduction="add"),
    Case("ScatterElements", whole(4, 9, 3), whole(3, 70, 2, most=8, dtype="int32"), counting(3, 70, 2), axis=1),
    Case("ScatterElements", whole(4, 9), whole(4, 70, most=8, dtype="int64"), whole(4, 70), axis=-1, reduction="add"),
    Case("ScatterElements", floats(1, 2), int64s(0, 0), floats(NAN, 5), reduction="max", expected=floats(NAN, 2)),
    Case("ScatterElements", int64s(2**60, 1), int64s(0, 0), int64s(1, 2**40), reduction="add"),
    Case("Scatter", counting(3, 3), int64s(1, 0, 2).reshape(1, 3), whole(1, 3), opset=9),
    Case("MaxUnpool", whole(1, 2, 2), int64s(0, 3, 5, 9).reshape(1, 2, 2), kernel_shape=[2], strides=[3]),
    *(
        Case(
            "TfIdfVectorizer",
            whole(3, 20, most=2, dtype="int32"),
            mode=mode,
            min_gram_length=1,
            max_gram_length=2,
            max_skip_count=2,
            weights=[0.5, 2.0, 3.0, 4.0, 8.0],
            **TOKENS,
        )
        for mode in ("TF", "IDF", "TFIDF")
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(case: Case) -> None:
    case.check(tolerance=EXACT)


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_a_bad_index_fails_the_run_and_not_the_next(reduction: str) -> None:
    g = Graph()
    output = g.ScatterElements(counting(3), int64s(0, 2), floats(5, 6), reduction=reduction, name="put")
    session = on_gpu(g.model(output, False))
    with pytest.raises(Exception, match=r"ScatterElements node 'put'.*index 1099511627776 is out of range"):
        session.run(None, g.inputs | {"x1": int64s(0, 2**40)})
    assert session.run(None, g.inputs)[0][0] == 5


def test_the_data_is_still_whole_for_its_other_readers() -> None:
    g = Graph()
    data = g.Neg(counting(4, 3))
    changed = g.ScatterND(data, int64s(2)[None], whole(1, 3))
    g.check([g.Add(g.ScatterND(changed, int64s(0)[None], whole(1, 3, seed=1)), data), changed, data], tolerance=EXACT)
