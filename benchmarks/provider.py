"""Opens models on the provider under test."""

import argparse
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnxruntime


@dataclass(frozen=True)
class Provider:
    name: str  # "pumice", or "cpu" to try the benchmarks themselves without it.
    options: dict[str, str]

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--provider", choices=["pumice", "cpu"], default="pumice")
        parser.add_argument("--options", nargs="+", default=[], metavar="KEY=VALUE", help="more provider options")

    @staticmethod
    def from_arguments(arguments: argparse.Namespace) -> "Provider":
        return Provider(arguments.provider, dict(option.split("=", 1) for option in arguments.options))

    def open(self, model: Path, precision: str, dims: dict[str, int] | None = None) -> onnxruntime.InferenceSession:
        """Fails unless the whole model runs on this provider."""
        if self.name == "cpu":
            return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        import onnxruntime_ep_pumice

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        return onnxruntime_ep_pumice.session(
            str(model), dims=dims, sess_options=options, precision=precision, **self.options
        )

    def stats(self) -> Counter[str]:
        """Subtract an earlier result from a later one for what happened between them."""
        if self.name == "cpu":
            return Counter()
        import onnxruntime_ep_pumice

        return Counter(onnxruntime_ep_pumice.stats())
