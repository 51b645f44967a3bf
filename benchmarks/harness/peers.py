"""PyTorch on CUDA, set up to be as fast as it can be without changing the model.

The whole forward pass replays as one CUDA graph. `cudnn.benchmark` is on, TF32 is off, and fp16 images are
channels-last. As with Pumice, a run starts from ordinary NumPy arrays and ends with a new one, in float32 or int64.
The casts and layout changes at both ends run on the GPU, inside the graph, where `torch.compile` (in its default
mode) can fuse them. A peer has the same weights as the ONNX graph, and is checked against the same result.
"""

import contextlib
import os
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from benchmarks.models import pytorch
from benchmarks.models.workloads import Array, Inputs

DEVICE = "cuda"
CPU_THREADS = 4  # Many peers are prepared at once.
CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}  # By the number of axes.


class CudaGraph:
    def __init__(self, architecture: str, inputs: Inputs, precision: str, compiled: bool) -> None:
        """Does the slow work on the CPU. It may run beside other peers."""
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(CPU_THREADS))
        torch.set_num_threads(CPU_THREADS)
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False

        self._host_inputs = [torch.from_numpy(values) for values in inputs.values()]
        self._inputs = [values.to(DEVICE) for values in self._host_inputs]
        module = pytorch.build(architecture).to(DEVICE)
        self._forward: Callable[..., Tensor] = _in_half_precision(module) if precision == "fp16" else module
        if compiled:
            self._forward = _compile_without_running(self._forward, self._inputs)

    def tune(self) -> None:
        """Captures the graph. Needs the GPU to itself: on the first call, cuDNN and Triton choose kernels by timing."""
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                self._forward(*self._inputs)
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream):
            self._output = self._forward(*self._inputs)

    def run(self) -> Array:
        for on_device, on_host in zip(self._inputs, self._host_inputs, strict=True):
            on_device.copy_(on_host, non_blocking=True)
        self._graph.replay()
        output: Array = self._output.cpu().numpy()  # Waits for the stream.
        return output

    def details(self) -> dict[str, float]:
        return {}


def _in_half_precision(module: nn.Module) -> Callable[..., Tensor]:
    module.half()
    # Only the filters: a table of positions with four axes is no image.
    for layer in module.modules():
        if isinstance(layer, CONVOLUTIONS):
            layer.weight.data = layer.weight.data.contiguous(memory_format=CHANNELS_LAST[layer.weight.ndim])

    def to_half(values: Tensor) -> Tensor:
        layout = CHANNELS_LAST.get(values.ndim, torch.preserve_format)
        return values.to(torch.float16, memory_format=layout) if values.is_floating_point() else values

    def forward(*inputs: Tensor) -> Tensor:
        output: Tensor = module(*[to_half(values) for values in inputs])
        return output.to(torch.float32, memory_format=torch.contiguous_format)

    return forward


class _CompilationFinished(Exception):
    pass


def _compile_without_running(forward: Callable[..., Tensor], inputs: Sequence[Tensor]) -> Callable[..., Tensor]:
    """`torch.compile` compiles on the first call and then runs the result, which would tune it on a busy GPU."""
    may_run = False

    def inductor(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., object]:
        kernels = torch._dynamo.lookup_backend("inductor")(graph, examples)

        def run(*arguments: Tensor) -> object:
            if not may_run:
                raise _CompilationFinished
            return kernels(*arguments)

        return run

    compiled: Callable[..., Tensor] = torch.compile(forward, backend=inductor, dynamic=False)
    with contextlib.suppress(_CompilationFinished):
        compiled(*inputs)
    may_run = True
    return compiled
