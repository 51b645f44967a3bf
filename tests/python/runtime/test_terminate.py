"""`RunOptions.terminate` stops a run between its submissions."""

import threading

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_pumice as pumice
import pytest

from support.devices import on_devices
from support.sessions import gpu_only, model

LAYERS = 300
CHAIN = "".join(f"x{i + 1} = MatMul(x{i}, w) " for i in range(LAYERS))


@on_devices("short_submissions")
@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
def test_terminate_stops_a_partition_and_leaves_the_session_usable(mode):
    options = gpu_only()
    options.execution_mode = getattr(ort.ExecutionMode, mode)
    source = model(f"chain (float[128, 128] x0, float[128, 128] w) => (float[128, 128] x{LAYERS}) {{ {CHAIN} }}")
    session = pumice.session(source, sess_options=options)
    x = np.random.default_rng(0).integers(-9, 9, (128, 128)).astype(np.float32)
    inputs = {"x0": x, "w": np.roll(np.eye(128, dtype=np.float32), 1, axis=1)}
    run_options, start = ort.RunOptions(), pumice.stats()["submits"]

    def terminate_once_under_way():
        while pumice.stats()["submits"] < start + 2:
            pass
        run_options.terminate = True

    watcher = threading.Thread(target=terminate_once_under_way, daemon=True)
    watcher.start()
    with pytest.raises(Exception, match="terminate flag"):
        session.run(None, inputs, run_options)
    watcher.join()
    stopped = pumice.stats()["submits"]

    run_options.terminate = False
    np.testing.assert_array_equal(session.run(None, inputs, run_options)[0], np.roll(x, LAYERS, axis=1))
    assert stopped - start < pumice.stats()["submits"] - stopped
