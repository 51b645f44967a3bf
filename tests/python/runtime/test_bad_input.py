"""Bad input gives an error that says where and why, and leaves the session usable."""

import numpy as np
import onnxruntime as ort
import pytest

from support.graphs import INT64_MIN, Case, Graph, Weight, assert_runs_match, counting, int64s, on_gpu, whole

# A valid node, and the inputs that then do not fit it.
MISFITS = [
    (Case("Add", whole(2, 3), whole(2, 3)), [whole(2, 3), whole(2, 4)]),
    (Case("MatMul", whole(2, 3), whole(3, 4)), [whole(2, 3), whole(5, 4)]),
    (Case("Gemm", whole(2, 3), whole(3, 4), whole(4)), [whole(2, 3), whole(3, 4), whole(2)]),
    (Case("Conv", whole(1, 2, 5), Weight(whole(1, 2, 3))), [whole(1, 3, 5)]),
    (Case("Conv", whole(1, 2, 5), Weight(whole(1, 2, 3))), [whole(1, 2, 2)]),
    (Case("Concat", whole(2, 3), whole(2, 1), axis=1), [whole(2, 3), whole(3, 1)]),
    (Case("Reshape", whole(2, 3), [-1, 2]), [whole(3, 3)]),
    (Case("Reshape", whole(2, 3), int64s(3, 2)), [whole(2, 3), int64s(-1, -1)]),
    (Case("Reshape", whole(2, 3), int64s(3, 2)), [whole(2, 3), int64s(2**63 - 3, 2**63 - 2)]),
    (Case("Expand", whole(2, 1), int64s(2, 3)), [whole(2, 1), int64s(3, 3)]),
    (Case("Expand", whole(2, 1), int64s(2, 3)), [whole(2, 1), int64s(2, -3)]),
    (Case("Squeeze", whole(1, 3), [0]), [whole(2, 3)]),
    (Case("Split", whole(5), int64s(2, 3), outputs=2), [whole(5), int64s(3, 3)]),
    (Case("Slice", whole(5), [0], [5], [0], int64s(1)), [whole(5), int64s(0)]),
    (Case("ReduceSum", whole(2, 3), int64s(1)), [whole(2, 3), int64s(2)]),
    (Case("LayerNormalization", whole(2, 3), whole(3)), [whole(2, 3), whole(4)]),
    (Case("DepthToSpace", whole(1, 4, 1, 1), blocksize=2), [whole(1, 6, 1, 1)]),
    (Case("Gather", whole(2, 3), int64s(0)), [whole(0, 3), int64s(0)]),
    (Case("GatherElements", whole(2, 3), np.zeros((2, 3), np.int64)), [whole(2, 3), np.zeros((2, 4), np.int64)]),
]


@pytest.mark.parametrize(("case", "misfits"), MISFITS, ids=[str(case) for case, _ in MISFITS])
def test_shapes_that_do_not_fit(case: Case, misfits: list[np.ndarray]) -> None:
    g, outputs = case.build()
    g.nodes[0].name = "culprit"
    source = g.model(outputs, True)
    session = on_gpu(source)
    # Before there is a program, and then against its guards.
    for _ in range(2):
        with pytest.raises(Exception, match=f"{case.op} node 'culprit'") as error:
            session.run(None, dict(zip(g.inputs, misfits, strict=True)))
        assert all(str(list(array.shape)) in str(error.value) for array in misfits)
        assert_runs_match(session, source, list(g.inputs.values()))


@pytest.mark.parametrize(("op", "shape"), [("Gather", (70,)), ("GatherElements", (70, 1)), ("GatherND", (70, 1))])
def test_an_index_out_of_range(op: str, shape: tuple[int, ...]) -> None:
    x, indices = counting(5, 4), whole(*shape, dtype="int64")
    g = Graph()
    source = g.model(g.Relu(g.add(op, x, indices)), False)
    session = on_gpu(source)
    for index in (5, -6, 2**32, INT64_MIN):
        bad = indices.copy()
        bad[33] = index
        with pytest.raises(Exception, match=f"{op} node .*index {index} is out of range for an axis of size 5"):
            session.run(None, {"x0": x, "x1": bad})
        assert_runs_match(session, source, [x, indices])


@pytest.mark.parametrize("through_shape", [False, True])
def test_a_constant_index_that_a_smaller_input_puts_out_of_range(through_shape: bool) -> None:
    g = Graph()
    x = g.name(counting(1))
    source = g.model(g.Gather(g.Range(0, g.Size(x), 1) if through_shape else x, 4), True)
    session = on_gpu(source)
    assert_runs_match(session, source, [counting(5)])
    with pytest.raises(Exception, match="index 4 is out of range for an axis of size 4"):
        session.run(None, {"x0": counting(4)})
    assert_runs_match(session, source, [counting(6)])


def test_an_index_out_of_range_in_shape_arithmetic() -> None:
    g = Graph()
    x = g.name(counting(2, 3))
    source = g.model(g.Expand(np.float32(1), g.Gather(g.Shape(x), int64s(0))), True)
    session = on_gpu(source)
    for _ in range(2):
        with pytest.raises(Exception, match=r"Gather node .*index 2 is out of range"):
            session.run(None, {"x0": counting(2, 3), "x1": int64s(2), "x2": np.array(1, np.float32)})
        assert_runs_match(session, source, *([counting(2, 3), int64s(i), np.float32(1)] for i in (0, -1)))


def test_weights_beyond_the_memory_limit() -> None:
    g = Graph()
    source = g.model(g.Add(whole(512, 512), Weight(counting(512, 512))), False)
    with pytest.raises(Exception, match="memory_limit is 500000 bytes"):
        on_gpu(source, memory_limit=500_000)


def test_working_memory_beyond_the_memory_limit() -> None:
    g = Graph()
    x = g.Softmax(whole(1, 1), axis=0)
    source = g.model(g.Softmax(x), True)
    session = on_gpu(source, memory_limit=500_000)
    assert_runs_match(session, source, [whole(8, 8)])
    with pytest.raises(Exception, match="memory_limit is 500000 bytes"):
        session.run(None, {"x0": whole(512, 512)})
    assert_runs_match(session, source, [whole(8, 8)], [whole(64, 64)])


def test_an_output_that_no_memory_could_hold() -> None:
    g = Graph()
    source = g.model(g.ConstantOfShape(int64s(1, 1)), False)
    session = on_gpu(source)
    for _ in range(2):
        with pytest.raises(Exception, match="above the limit"):
            session.run(None, {"x0": int64s(2**32, 2**32)})
        assert_runs_match(session, source, [int64s(2, 3)])


def test_one_buffer_as_the_input_and_output_of_a_transpose() -> None:
    g = Graph()
    x = counting(300, 300)
    y = g.Transpose(x)
    session = on_gpu(g.model(y, False))
    buffer = ort.OrtValue.ortvalue_from_numpy(x, "gpu", 0, 0)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x0", buffer)
    binding.bind_ortvalue_output(y, buffer)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(buffer.numpy(), counting(300, 300).T)
