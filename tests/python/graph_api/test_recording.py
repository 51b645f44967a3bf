"""Graphs in the application's own command buffers. A device can be attached only where no session has it."""

import gc

import numpy as np
import onnx
import pytest

from support import node_cases
from support.graphs import assert_close, counted, int64s, normal, whole
from tools.graph_api.graphs import Graph, from_onnx, from_raw, raw
from tools.graph_api.library import INVALID_ARGUMENT, OVERFLOW, UNSUPPORTED, Binding, Failure, Layout, call
from tools.graph_api.vulkan import Device

pytestmark = pytest.mark.isolated()

UNTOUCHED = 0xA5


@pytest.fixture
def gpu():
    device = Device()
    yield device
    gc.collect()
    device.close()


class Frame:
    """A recorded run, with buffers of its own that start as garbage."""

    def __init__(self, gpu, plan, inputs, output_bytes):
        self.inputs = [self.filled(gpu, data) for data in inputs]
        self.outputs = [self.filled(gpu, bytes([UNTOUCHED]) * size) for size in output_bytes]
        temporary, _ = self.filled(gpu, bytes([UNTOUCHED]) * plan.temporary_bytes)
        self.commands = gpu.commands()
        with gpu.recording(self.commands), counted() as growth:
            sides = ([binding for binding, _ in side] for side in (self.inputs, self.outputs))
            self.recording = plan.record(self.commands, *sides, temporary)
        assert growth["submits"] == growth["waits"] == growth["shaders_compiled"] == 0

    @staticmethod
    def filled(gpu, data):
        binding, mapped = gpu.buffer(len(data))
        mapped[:] = data
        return binding, mapped

    def results(self):
        call("CheckRecording", self.recording)
        return [mapped.raw for _, mapped in self.outputs]


def recorded(gpu, executable, inputs, like):
    plan = executable.plan([Layout.of(array.shape) for array in inputs])
    frame = Frame(gpu, plan, map(raw, inputs), [len(raw(array)) for array in like])
    gpu.runner(frame.commands)()
    types = [onnx.helper.np_dtype_to_tensor_dtype(array.dtype) for array in like]
    return [from_raw(data, types[i], plan.output_shape(i)) for i, data in enumerate(frame.results())]


def test_node_cases(gpu) -> None:
    """Only those are refused whose shapes depend on an input's contents."""
    refused = []
    cases = node_cases.sample()[::3]
    for case in cases:
        inputs, expected = node_cases.arrays_of(case)
        graph, outputs = from_onnx(onnx.load_from_string(node_cases.source_of(case)), inputs)
        try:
            actual = recorded(gpu, graph.compile(*outputs, device_id=gpu.id), list(inputs.values()), expected)
        except Failure as failure:
            assert failure.result == UNSUPPORTED and "cannot read a value back" in str(failure), case.name
            refused.append(case.name)
            continue
        node_cases.compare(case, actual, expected)
    assert len(refused) < len(cases) / 3


@pytest.mark.windows
def test_frames_in_flight_and_one_submitted_again(gpu) -> None:
    """The long rows are split among workgroups, which meet at counters in the temporary memory."""
    g, weight = Graph(), whole(4096, 24)
    x = g.input("float32", (9, 4096), ["rows", ""])
    y = g.node("ReduceSum", g.node("Relu", g.node("MatMul", x, g.constant(weight))), g.constant(int64s(1)))
    executable = g.compile(y, device_id=gpu.id)
    arrays = [whole(rows, 4096, seed=seed) for seed, rows in enumerate((9, 9, 2))]
    frames = [Frame(gpu, executable.plan([Layout.of(x.shape)]), [raw(x)], [4 * len(x)]) for x in arrays]
    del g, executable
    for _ in range(2):
        gpu.runner(*(frame.commands for frame in frames))()
        for frame, x in zip(frames, arrays, strict=True):
            assert frame.results() == [raw(np.maximum(x @ weight, 0).sum(1))]
            x *= -1
            frame.inputs[0][1][:] = raw(x)


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_strides_and_offsets(gpu, dtype: str) -> None:
    """Two channels of an RGBA frame with a row pitch, as planes, times a row that a stride of 0 repeats."""
    g, size = Graph(), np.dtype(dtype).itemsize
    x, gains = (g.input(dtype, (2, 5, 7), ["", "height", "width"]) for _ in range(2))
    executable = g.compile(g.node("Mul", x, gains), device_id=gpu.id)
    for height, width, pitch in [(5, 7, 80), (3, 19, 112), (4, 2, 9)]:
        strides = [size, pitch * size, 4 * size]
        source, row = whole(height * pitch + 1, dtype=dtype), whole(width, dtype=dtype)
        layouts = [Layout.of((2, height, width), strides, size), Layout.of((2, height, width), [0, 0, size])]
        plan = executable.plan(layouts, [Layout.of((0, 0, 0), strides, 2 * size)])
        frame = Frame(gpu, plan, [raw(source), raw(row)], [source.nbytes])
        gpu.runner(frame.commands)()

        expected = np.frombuffer(bytes([UNTOUCHED]) * source.nbytes, dtype).copy()
        view = np.lib.stride_tricks.as_strided
        view(expected[2:], (2, height, width), strides)[...] = view(source[1:], (2, height, width), strides) * row
        assert frame.results() == [raw(expected)]


def test_what_a_run_reports(gpu) -> None:
    g, table = Graph(), normal(6, 3)
    rows = g.node("Gather", g.constant(table), g.input("int64", (2,)), name="look up")
    executable = g.compile(rows, device_id=gpu.id)
    frame = Frame(gpu, executable.plan([Layout.of([2])]), [raw(int64s(1, 6))], [24])
    gpu.runner(frame.commands)()
    with pytest.raises(Failure, match=r"look up.*6") as failure:
        frame.results()
    assert failure.value.result == INVALID_ARGUMENT
    frame.inputs[0][1][:] = raw(int64s(1, 5))
    gpu.runner(frame.commands)()
    assert frame.results() == [raw(table[[1, 5]])]

    g, x, weight = Graph(), 1e5 * whole(40, 32), whole(32, 32)
    y = g.node("MatMul", g.node("MatMul", g.input("float32", x.shape), g.constant(weight)), g.constant(weight))
    executable = g.compile(y, device_id=gpu.id, precision="fp16")
    overflows = 0
    for _ in range(9):
        try:
            assert_close(recorded(gpu, executable, [x], [x]), [x @ weight @ weight])
            break
        except Failure as failure:
            assert failure.result == OVERFLOW
            overflows += 1
    assert 0 < overflows < 9


def test_random_numbers_and_outputs_that_need_no_kernel(gpu) -> None:
    g, x = Graph(), whole(3, 4)
    source = g.input("float32", x.shape)
    outputs = g.node("RandomUniform", shape=[8]), source, g.node("Shape", source), g.constant(x + 1)
    executable = g.compile(*outputs, device_id=gpu.id)
    first, second = (recorded(gpu, executable, [x], [whole(8), x, int64s(3, 4), x]) for _ in range(2))
    assert (first[0] != second[0]).all() and (first[0] >= 0).all() and (first[0] < 1).all()
    assert_close(first[1:], [x, int64s(3, 4), x + 1])


def test_a_refused_run_records_nothing(gpu) -> None:
    """The input lies at the end of the temporary memory, where the state of the random numbers would go."""
    g = Graph()
    output = g.node("Add", g.input("float32", (64,)), g.node("RandomUniform", shape=[64]))
    plan = g.compile(output, device_id=gpu.id).plan([Layout.of([64])])
    untouched = bytes([UNTOUCHED]) * plan.temporary_bytes
    (temporary, contents), (result, _) = Frame.filled(gpu, untouched), gpu.buffer(256)
    commands = gpu.commands()
    with gpu.recording(commands), pytest.raises(Failure, match="temporary memory overlaps") as failure:
        plan.record(commands, [Binding(temporary.buffer, temporary.size - 256, 256)], [result], temporary)
    failure.value.__traceback__ = None
    gpu.runner(commands)()
    assert contents.raw == untouched


def test_mistakes(gpu) -> None:
    def refused(message, result, function, *arguments):
        with pytest.raises(Failure, match=message) as failure:
            function(*arguments)
        assert failure.value.result == result
        failure.value.__traceback__ = None

    g, dense = Graph(), Layout.of((4, 4))
    x, shape = g.input("float32", (4, 4)), g.input("int64", (1,))
    layouts = [dense, Layout.of([1])]
    for output in (g.node("NonZero", x, name="culprit"), g.node("Reshape", x, shape, name="culprit")):
        refused("'culprit'.*cannot read a value back", UNSUPPORTED, g.compile(output, device_id=gpu.id).plan, layouts)

    g = Graph()
    x = g.input("float32", (4, 4))
    executable = g.compile(g.node("Neg", x), g.node("Abs", x), device_id=gpu.id)
    refused("axis 1 must be 4", INVALID_ARGUMENT, executable.plan, [Layout.of((4, 5))])
    refused("multiples of 4 bytes", INVALID_ARGUMENT, executable.plan, [Layout.of((4, 4), [18, 4])])
    refused("not negative", INVALID_ARGUMENT, executable.plan, [Layout.of((4, 4), [-16, 4])])
    refused("would overlap", INVALID_ARGUMENT, executable.plan, [dense], [dense, Layout.of((4, 4), [8, 4])])

    plan = executable.plan([dense])
    (all_of, _), (temporary, _) = gpu.buffer(256), gpu.buffer(plan.temporary_bytes)
    a, b, c = (Binding(all_of.buffer, offset, 64) for offset in (0, 64, 128))
    commands = gpu.commands()
    with gpu.recording(commands):
        for message, *bindings in [
            ("1 inputs and 2 outputs", [a], [b], temporary),
            ("input 0 needs 64 bytes", [Binding(a.buffer, 0, 60)], [b, c], temporary),
            ("multiple of 16", [a], [b, Binding(a.buffer, 132, 64)], temporary),
            ("output 0 has no buffer", [a], [Binding(), c], temporary),
            ("output 1 overlaps input 0", [a], [b, a], temporary),
            ("output 1 overlaps output 0", [a], [b, b], temporary),
            ("temporary memory needs", [a], [b, c], Binding(temporary.buffer, 0, 1)),
        ]:
            refused(message, INVALID_ARGUMENT, plan.record, commands, *bindings)
