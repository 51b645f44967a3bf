"""Up to the stated limits things work, and past them the refusal is clear."""

from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

from support.graphs import Graph, Weight, assert_runs_match, counted, counting, int64s, normal, on_gpu
from support.systems import only_on_linux


def test_rank() -> None:
    g = Graph()
    x = g.name(counting(2, 3))
    session = on_gpu(g.model(g.Flatten(g.Neg(g.Reshape(x, int64s(6))), axis=0), True))
    for _ in range(2):
        (y,) = session.run(None, {x: counting(2, 3), "x1": int64s(*[1] * 30, 3, 2)})
        np.testing.assert_array_equal(y, -counting(1, 6))
        with pytest.raises(Exception, match=r"Reshape node .*rank 33 is above the limit of 32"):
            session.run(None, {x: counting(2, 3), "x1": int64s(*[1] * 32, 6)})


@pytest.mark.isolated
@pytest.mark.measures_memory
@only_on_linux
def test_huge_sizes_are_refused_under_a_cap_on_memory() -> None:
    import resource

    g = Graph()
    filled = g.Softmax(g.Expand(np.float32(1), int64s(2, 3)))
    source = g.model([g.Softmax(filled, axis=0), g.Range(0, np.int64(3), 1)], False)
    session = on_gpu(source)
    good = [np.float32(1), int64s(2, 3), np.int64(3)]
    assert_runs_match(session, source, good)
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 2**30
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    shapes = [(2**20, 2**20), (2**24, 2**24), (2**31, 2**31), (2**62, 4), (2**63 - 1, 2**63 - 1)]
    for change in [{"x1": int64s(*shape)} for shape in shapes] + [{"x2": np.array(n)} for n in (2**40, 2**63 - 1)]:
        with pytest.raises(Exception, match=r"above the limit|out of memory.* asked for"):
            session.run(None, g.inputs | change)
        assert_runs_match(session, source, good)


@pytest.mark.parametrize("rows", [2**15, 2**15 + 1], ids=["at", "past"])
def test_a_tensor_of_2_gib(rows: int) -> None:
    """It is made and sampled on the device, where that has buffers so large."""
    columns = 2**13
    picks = int64s(0, rows // 2 + 1, rows - 1)
    g = Graph()
    total = g.Add(counting(rows, 1, dtype="int64"), counting(columns, dtype="int64"))
    make = on_gpu(g.model(total, False))
    binding = make.io_binding()
    for name, array in g.inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output(total, "gpu", 0)
    try:
        make.run_with_iobinding(binding)
    except Exception as error:
        if "one buffer may have" not in str(error):
            raise
        pytest.skip(str(error).rpartition("Message: ")[2])

    g = Graph()
    picked = g.Gather(np.zeros((1, 1), np.int64), picks)
    sample = on_gpu(g.model(picked, True))
    (y,) = sample.run_with_ort_values(
        [picked], {"x0": binding.get_outputs()[0], "x1": ort.OrtValue.ortvalue_from_numpy(picks)}
    )
    np.testing.assert_array_equal(y.numpy(), picks[:, None] + np.arange(columns))


def test_thousands_of_small_dispatches_take_several_submissions() -> None:
    g = Graph()
    _, last = g.RNN(normal(9000, 1, 1), Weight(normal(1, 1, 1)), Weight(normal(1, 1, 1) / 8), hidden_size=1, outputs=2)
    source = g.model(last, False)
    session = on_gpu(source)
    with counted() as growth:
        assert_runs_match(session, source, list(g.inputs.values()))
    assert growth["submits"] > 1
