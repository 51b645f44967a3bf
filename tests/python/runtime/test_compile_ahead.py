"""After a model's first result, the shaders for other sizes compile in the background."""

import time
from pathlib import Path

import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.graphs import Graph, Weight, counted, normal, on_gpu, unoptimized
from support.sessions import gpu_only, run_script
from support.systems import IS_WINDOWS

pytestmark = pytest.mark.windows


def product(columns: int) -> bytes:
    g = Graph()
    return g.model(g.MatMul(normal(1, 64), Weight(normal(64, columns))), {"x0": ["rows", 64]})


def compiling_ahead(source: bytes) -> ort.InferenceSession:
    options = unoptimized(gpu_only())
    options.add_session_config_entry("pumice.debug.compile_ahead", "1")
    return pumice.session(source, sess_options=options)


def wait_until_quiet() -> None:
    with counted() as growth:
        time.sleep(3)
    if growth["shaders_compiled"]:
        wait_until_quiet()


def test_other_sizes_need_no_shader_and_give_the_same_bits() -> None:
    source = product(72)
    session = compiling_ahead(source)
    session.run(None, {"x0": normal(64, 64)})
    with counted() as ahead:
        wait_until_quiet()
    feeds = [{"x0": normal(rows, 64)} for rows in (8, 33, 100, 127)]
    with counted() as later:
        outputs = [session.run(None, feed)[0].tobytes() for feed in feeds]
    assert ahead["shaders_compiled"] > 0 and later["shaders_compiled"] == 0
    assert outputs == [on_gpu(source).run(None, feed)[0].tobytes() for feed in feeds]


C_EXIT = "ctypes.cdll.ucrtbase.exit(0)" if IS_WINDOWS else "ctypes.CDLL(None).exit(0)"


@pytest.mark.parametrize("ending", ["del session", C_EXIT], ids=["closing", "exiting"])
def test_ending_while_shaders_compile(ending: str, tmp_path: Path) -> None:
    model = tmp_path / "product.onnx"
    model.write_bytes(product(80))
    code = f"""
    import ctypes, time
    options = ort.SessionOptions()
    options.add_session_config_entry("pumice.debug.compile_ahead", "1")
    session = pumice.session({str(model)!r}, sess_options=options)
    session.run(None, {{"x0": np.ones((64, 64), np.float32)}})
    first = pumice.stats()["shaders_compiled"]
    while pumice.stats()["shaders_compiled"] == first:
        time.sleep(0.002)
    {ending}
    """
    assert run_script(code, MESA_SHADER_CACHE_DISABLE="true").stderr == ""
