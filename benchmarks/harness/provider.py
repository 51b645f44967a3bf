"""Opens models on the provider under test, or on one that it is compared with."""

import argparse
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnxruntime


@dataclass(frozen=True)
class Provider:
    name: str  # "pumice", "webgpu", or "cpu", which can also try the benchmarks themselves without a GPU.
    options: dict[str, str]

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--provider", choices=["pumice", "cpu"], default="pumice")
        parser.add_argument("--options", nargs="+", default=[], metavar="KEY=VALUE", help="more provider options")

    @staticmethod
    def from_arguments(arguments: argparse.Namespace) -> "Provider":
        return Provider(arguments.provider, dict(option.split("=", 1) for option in arguments.options))

    @property
    def memory(self) -> str:
        """The device type of its tensors."""
        return "cpu" if self.name == "cpu" else "gpu"

    def find_devices(self) -> None:
        """Loads Pumice's library and the driver, which `open` would otherwise do."""
        if self.name == "pumice":
            import onnxruntime_ep_pumice

            onnxruntime_ep_pumice.devices()

    def open(self, model: Path, precision: str, dims: dict[str, int] | None = None) -> onnxruntime.InferenceSession:
        """With Pumice, fails unless the whole model runs on it."""
        if self.name == "cpu":
            return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        if self.name == "webgpu":
            return _open_on_webgpu(model)
        import onnxruntime_ep_pumice

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_session_config_entry("pumice.debug.tuning", "{}")  # Whatever `pumice tune` left is not measured.
        settings = {"precision": precision, "cache_dir": ""} | self.options  # Nor are the shaders of an earlier run.
        return onnxruntime_ep_pumice.session(str(model), dims=dims, sess_options=options, **settings)

    def stats(self) -> Counter[str]:
        """Subtract an earlier result from a later one for what happened between them."""
        if self.name != "pumice":
            return Counter()
        import onnxruntime_ep_pumice

        return Counter(onnxruntime_ep_pumice.stats())


CPU = Provider("cpu", {})
WEBGPU = Provider("webgpu", {})


def _open_on_webgpu(model: Path) -> onnxruntime.InferenceSession:
    """With default options, under which the nodes that the plugin lacks run on the CPU."""
    import onnxruntime_ep_webgpu  # type: ignore[import-not-found, import-untyped, unused-ignore]

    name = onnxruntime_ep_webgpu.get_ep_name()
    onnxruntime.register_execution_provider_library(name, onnxruntime_ep_webgpu.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == name]
    if not devices:
        raise RuntimeError("the WebGPU plugin found no GPU")
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices[:1], {})
    # Otherwise a failure would move the whole model to the CPU, and that would be timed.
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)
