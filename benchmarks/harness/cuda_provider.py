"""ONNX Runtime's CUDA provider, on the model in float16. Which of its set-ups is fastest depends on the model."""

import numpy as np
import onnxruntime
from onnxruntime import OrtValue

from benchmarks.harness.reference import expected_output
from benchmarks.models import files
from benchmarks.models.workloads import WORKLOADS, Array

PROVIDER = "CUDAExecutionProvider"
DEVICE = "cuda"
# Provider options, by the name of a set-up. A CUDA graph fails for a model of which some nodes run on the CPU.
SET_UPS: dict[str, dict[str, str]] = {
    "cuda-defaults": {},
    "cuda-graph": {"enable_cuda_graph": "1"},
    "cuda-graph-nhwc": {"enable_cuda_graph": "1", "prefer_nhwc": "1"},
}


class CudaSession:
    def __init__(self, workload: str, set_up: str) -> None:
        if PROVIDER not in onnxruntime.get_available_providers():
            raise RuntimeError("this ONNX Runtime has no CUDA provider: install onnxruntime-gpu in its place")
        onnxruntime.preload_dlls()
        self._session = onnxruntime.InferenceSession(
            files.filled_model(workload, half=True), providers=[(PROVIDER, SET_UPS[set_up])], enable_fallback=False
        )
        if PROVIDER not in self._session.get_providers():  # ORT only warns, and the CPU would be timed.
            raise RuntimeError("the CUDA provider did not load")
        self._inputs = WORKLOADS[workload].inputs()
        self._binding = None
        if "enable_cuda_graph" in SET_UPS[set_up]:  # A graph is replayed on the buffers that it was captured with.
            self._binding = self._session.io_binding()
            self._buffers = {name: OrtValue.ortvalue_from_numpy(x, DEVICE) for name, x in self._inputs.items()}
            self._output = OrtValue.ortvalue_from_shape_and_type(expected_output(workload).shape, np.float32, DEVICE)
            for name, buffer in self._buffers.items():
                self._binding.bind_ortvalue_input(name, buffer)
            self._binding.bind_ortvalue_output(self._session.get_outputs()[0].name, self._output)

    def tune(self) -> None:
        """The first run has cuDNN choose its kernels by timing, and captures the graph."""
        self.run()

    def run(self) -> Array:
        output: Array
        if self._binding is None:
            output = self._session.run(None, self._inputs)[0]
        else:
            for name, buffer in self._buffers.items():
                buffer.update_inplace(self._inputs[name])
            self._session.run_with_iobinding(self._binding)
            output = self._output.numpy()
        return output

    def details(self) -> dict[str, float]:
        return {}
