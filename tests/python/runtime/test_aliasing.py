"""One buffer that is bound as an input and as the output that updates it, as a key-value cache is."""

from collections.abc import Callable, Mapping

import numpy as np
import onnxruntime as ort
import pytest

from support.graphs import Graph, Weight, assert_close, int64s, normal, on_cpu, on_gpu, whole
from support.sessions import Array

# A graph, its outputs, the input that each output replaces, and the other inputs in each iteration.
Recurrence = tuple[Graph, list[str], dict[str, str], Callable[[int], Mapping[str, Array]]]


def tensor_scatter() -> Recurrence:
    g = Graph(24)
    cache = g.name(whole(2, 600, 8))
    y = g.TensorScatter(cache, whole(2, 2, 8), int64s(0, 0))
    # The sum reads the old contents.
    outputs = [y, g.ReduceSum(cache, [1])]
    return (
        g,
        outputs,
        {y: cache},
        lambda iteration: {"x1": whole(2, 2, 8, seed=iteration), "x2": int64s(iteration, 598 - iteration)},
    )


def scatter_add() -> Recurrence:
    g = Graph()
    y = g.ScatterND(whole(500, 8), int64s(0, 0, 0)[:, None], whole(3, 8), reduction="add")
    return g, [y], {y: "x0"}, lambda iteration: {"x1": int64s(iteration, 499, iteration)[:, None]}


def grouped_attention() -> Recurrence:
    g = Graph()
    qkv, caches = [normal(1, 1, 16, seed=i) for i in range(3)], [np.zeros((1, 2, 6, 8), np.float32) for _ in range(2)]
    lengths = np.zeros(1, np.int32), np.int32(6)
    settings = {"num_heads": 2, "kv_num_heads": 2, "domain": "com.microsoft"}
    y, keys, values = g.GroupQueryAttention(*qkv, *caches, *lengths, outputs=3, **settings)

    def inputs(iteration: int) -> dict[str, Array]:
        token = {f"x{i}": normal(1, 1, 16, seed=3 * iteration + i) for i in range(3)}
        return token | {"x5": np.array([iteration], np.int32), "x6": np.array(iteration + 1, np.int32)}

    return g, [y, keys, values], {keys: "x3", values: "x4"}, inputs


def recurrent_cell() -> Recurrence:
    g = Graph()
    weights = Weight(normal(1, 12, 3) / 2), Weight(normal(1, 12, 4) / 2)
    _, last = g.GRU(normal(3, 2, 3), *weights, None, None, normal(1, 2, 4), hidden_size=4, outputs=2)
    return g, [last], {last: "x1"}, lambda iteration: {"x0": normal(3, 2, 3, seed=iteration)}


def swap_after_a_stage() -> Recurrence:
    g = Graph()
    a, b = g.name(whole(40, 40)), g.name(whole(40, 40, seed=1))
    count = g.Cast(g.Size(g.NonZero(a)), to=1)
    first, second = g.Add(g.Transpose(b), count), g.Neg(g.Transpose(a))
    return g, [first, second], {first: a, second: b}, lambda iteration: {}


def bind(
    session: ort.InferenceSession, inputs: Mapping[str, Array], state: Mapping[str, ort.OrtValue], to: Mapping[str, str]
) -> ort.IOBinding:
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_ortvalue_input(name, state[name] if name in state else ort.OrtValue.ortvalue_from_numpy(array))
    for output in (value.name for value in session.get_outputs()):
        if output in to:
            binding.bind_ortvalue_output(output, state[to[output]])
        else:
            binding.bind_output(output)
    return binding


@pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
@pytest.mark.parametrize("build", [tensor_scatter, scatter_add, grouped_attention, recurrent_cell, swap_after_a_stage])
def test_a_state_is_updated_where_it_is(build: Callable[[], Recurrence], free: bool) -> None:
    g, outputs, replaces, inputs_at = build()
    source = g.model(outputs, free)
    session, cpu, inputs = on_gpu(source), on_cpu(source), dict(g.inputs)
    state = {name: ort.OrtValue.ortvalue_from_numpy(inputs[name], "gpu", 0, 0) for name in replaces.values()}
    for iteration in range(5):
        inputs |= inputs_at(iteration)
        expected = cpu.run(None, inputs)
        binding = bind(session, inputs, state, replaces)
        session.run_with_iobinding(binding)
        if iteration not in (1, 2):  # So that some runs follow a download, and some do not.
            assert_close([value.numpy() for value in binding.get_outputs()], expected)
        inputs |= {replaces[name]: value for name, value in zip(outputs, expected, strict=True) if name in replaces}


def test_a_position_out_of_range_leaves_the_rest_of_the_cache_alone() -> None:
    g, outputs, replaces, _ = tensor_scatter()
    session = on_gpu(g.model(outputs, False))
    state = {"x0": ort.OrtValue.ortvalue_from_numpy(g.inputs["x0"], "gpu", 0, 0)}
    with pytest.raises(Exception, match="out of range"):
        session.run_with_iobinding(bind(session, g.inputs | {"x2": int64s(0, 599)}, state, replaces))
    np.testing.assert_array_equal(state["x0"].numpy()[:, 2:], g.inputs["x0"][:, 2:])
