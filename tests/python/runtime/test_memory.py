"""What transfers cost, what a session holds, and that it gives it back."""

import ctypes
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.driver import Driver
from support.graphs import Graph, Weight, counted, counting, on_gpu, whole
from support.sessions import ADD
from support.systems import IS_WINDOWS

MIB = 2**20


def resident_bytes() -> int:
    ctypes.CDLL(None).malloc_trim(0)
    (kibibytes,) = re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) << 10


def test_the_outputs_of_a_run_share_one_submission_and_one_wait() -> None:
    x = whole(5, 3)
    g = Graph()
    name = g.name(x)
    session = on_gpu(g.model([g.Neg(name), g.Slice(name, [0], [0]), g.Abs(name), g.Transpose(name)], True))
    for _ in range(3):
        with counted() as growth:
            outputs = session.run(None, g.inputs)
        for actual, expected in zip(outputs, [-x, x[:0], abs(x), x.T], strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
        assert (growth["submits"], growth["waits"]) == (1, 1)


@pytest.mark.isolated
def test_a_transfer_above_the_staging_limit_goes_in_chunks(driver: Driver) -> None:
    pumice.register()
    array = np.arange(50 * MIB + 3, dtype=np.int32)
    driver.set_memory_capacity(array.nbytes + 150 * MIB)
    with counted() as growth:
        tensor = ort.OrtValue.ortvalue_from_numpy(array, "gpu", 0, 0)
        assert np.array_equal(tensor.numpy(), array)
    assert growth["staging_bytes"] < 150 * MIB


def lookups(kind: str, tables: list[np.ndarray]) -> tuple[bytes, dict[str, np.ndarray]]:
    g = Graph()
    rows = g.name(np.array([5, 70]))
    if kind == "two stages":
        rows = g.Compress(rows, np.ones(2, bool))
    return g.model(g.Sum(*(g.Gather(Weight(t), rows) for t in tables)), kind == "free"), g.inputs


@pytest.mark.isolated
@pytest.mark.parametrize("kind", ["fixed", "free", "two stages"])
@pytest.mark.measures_memory
def test_weights_leave_the_host_and_closing_frees_the_device(kind: str, tmp_path: Path, driver: Driver) -> None:
    size = 96 * MIB
    tables = [counting(4096, 1024) + i for i in range(6)]
    source, inputs = lookups(kind, tables)
    (tmp_path / "model.onnx").write_bytes(source)
    expected = sum(table[[5, 70]].astype(np.float64) for table in tables)
    # With small tables first, so that the threads, the shader compilers and the allocator's spare blocks exist.
    on_gpu(lookups(kind, [table[:256] for table in tables])[0]).run(None, inputs)
    before = resident_bytes()

    session = pumice.session(tmp_path / "model.onnx")
    assert pumice.stats()["staging_bytes"] <= 16 * MIB
    np.testing.assert_array_equal(session.run(None, inputs)[0], expected)
    assert size <= pumice.stats()["device_bytes"] < size + MIB
    on_device = size if pumice.devices()[0].ep_metadata["kind"] == "software" else 0
    assert resident_bytes() - before < on_device + size // 2

    del session
    assert pumice.stats()["device_bytes"] == pumice.stats()["staging_bytes"] == 0
    assert driver.memory_in_use() <= 32 * MIB  # The allocator keeps an empty block of each kind.
    assert resident_bytes() - before < size // 2


def has_open_files(directory: Path) -> bool:
    if IS_WINDOWS:  # There a file keeps its name for as long as it is open.
        return any(directory.iterdir())
    assert not any(directory.iterdir())
    return str(directory) in Path("/proc/self/maps").read_text()


@pytest.mark.windows
@pytest.mark.parametrize("directory", [".", "missing"])
def test_a_later_program_finds_its_weights(directory: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """The weights are spilled to a temporary file, or stay in memory if no such file can be made."""
    monkeypatch.setenv("TMP" if IS_WINDOWS else "TMPDIR", str(tmp_path / directory))
    a, b = whole(300, 300, seed=1), whole(300, 300, seed=2)
    g = Graph()
    x, condition = g.name(whole(2, 300)), g.name(np.array(True))
    branches = {
        f"{name}_branch": onnx.helper.make_graph(
            [onnx.helper.make_node("MatMul", [x, g.name(Weight(weights))], [name])],
            name,
            [],
            [onnx.ValueInfoProto(name=name)],
        )
        for name, weights in (("then", a), ("else", b))
    }
    session = on_gpu(g.model(g.If(condition, **branches), True))
    assert has_open_files(tmp_path) == (directory == ".")
    for taken, weights in ((True, a), (False, b)):
        (y,) = session.run(None, g.inputs | {condition: np.array(taken)})
        np.testing.assert_array_equal(y, g.inputs[x] @ weights)
    del session
    assert not has_open_files(tmp_path)


@pytest.mark.isolated
def test_an_initializer_that_is_an_input_does_not_wait_in_staging() -> None:
    g = Graph()
    proto = onnx.load_from_string(g.model(g.Sum(*(counting(MIB // 2) + i for i in range(12))), False))
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in g.inputs.items())
    session = on_gpu(proto.SerializeToString())
    assert pumice.stats()["staging_bytes"] <= 16 * MIB
    np.testing.assert_array_equal(session.run(None, {})[0], sum(g.inputs.values()))


@pytest.mark.isolated
@pytest.mark.measures_memory
def test_a_stream_of_new_shapes_stops_growing(driver: Driver) -> None:
    session = on_gpu(ADD)

    def run(sizes: range) -> None:
        for x in map(counting, sizes):
            np.testing.assert_array_equal(session.run(None, {"a": x, "b": x})[0], 2 * x)

    run(range(1000, 700, -1))
    driver.take_trace()
    with counted() as growth:
        run(range(700, 300, -1))
    assert growth["device_bytes"] == growth["staging_bytes"] == growth["programs_built"] == 0
    assert not [call for call in driver.take_calls() if call.startswith(("vkCreate", "vkAllocate"))]


@pytest.mark.isolated
@pytest.mark.measures_memory
def test_without_the_arena_a_run_keeps_no_tensor() -> None:
    inputs = {"a": counting(MIB), "b": counting(MIB)}
    for disabled in (True, False):
        session = on_gpu(ADD, disable_memory_arena=disabled)
        np.testing.assert_array_equal(session.run(None, inputs)[0], 2 * inputs["a"])
        assert (pumice.stats()["device_bytes"] < MIB) == disabled


@pytest.mark.parametrize("limit", ["4MB", " 3.8 MiB", "0.004g", 4_000_000])
def test_the_memory_limit_is_kept(limit: str | int) -> None:
    session = on_gpu(ADD, memory_limit=limit)
    before = pumice.stats()["device_bytes"]

    def add(count: int) -> None:
        x = counting(count)
        np.testing.assert_array_equal(session.run(None, {"a": x, "b": x})[0], 2 * x)
        assert pumice.stats()["device_bytes"] - before <= 4.3e6

    # Each fits only once the buffers of the one before have gone.
    for count in (300_000, 310_000, 290_000):
        add(count)
    with pytest.raises(Exception, match=r"asked for 1600000 bytes .* memory_limit is \d+ bytes and \d+ are available"):
        add(400_000)
    add(320_000)


@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
def test_the_environments_allocator_keeps_the_limit(mode):
    options = ort.SessionOptions()
    options.execution_mode = getattr(ort.ExecutionMode, mode)
    options.add_session_config_entry("session.use_env_allocators", "1")
    session = pumice.session(ADD, sess_options=options, memory_limit="4MB")
    for count in (400_000, 2_000_000):  # The output, and then an input, is too much.
        x = counting(count)
        with pytest.raises(Exception, match="memory_limit is 4000000 bytes"):
            session.run(None, {"a": x, "b": x})
        # A tensor outside any run is not the session's.
        assert ort.OrtValue.ortvalue_from_shape_and_type([2_000_000], np.float32, "gpu", 0, 0).data_ptr() != 0
    x = counting(300_000)
    np.testing.assert_array_equal(session.run(None, {"a": x, "b": x})[0], 2 * x)
