"""Prints the outcome as plain text or as JSON. People publish it, so it names no user, host or path."""

import collections
import contextlib
import dataclasses
import getpass
import importlib.metadata
import platform
import re
import textwrap
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from ..._trace import Record
from .. import console
from .suite import Outcome, Result, Status
from .trial import Trial

_WIDTH = 100

# Absolute paths of both kinds. One in quotes, or a folder's name on Windows, may hold spaces.
_PATH = re.compile(
    r"""(?<=['"])(?:[A-Za-z]:|~)?[\\/][^'"]+(?=['"])
      | (?<!\w)(?:[A-Za-z]:|\\)[\\/](?:[^\\/:'"]*[\\/])*[^\s'",;)]*
      | (?<![\w.])~?/[^\s'",;)]+""",
    re.VERBOSE,
)


def as_json(outcome: Outcome) -> Record:
    return {
        "versions": _versions(outcome),
        "device": {key: value for key, value in outcome.device.items() if key != "version"} or None,
        "capabilities": outcome.capabilities or None,
        "checks": [
            {
                "name": result.check.name,
                "status": result.status,
                "reason": result.reason,
                "trials": list(map(_trial_as_json, result.trials)),
            }
            for result in outcome.results
        ],
        "stopped": outcome.stopped and anonymous(outcome.stopped),
        "seconds": round(outcome.seconds, 1),
        "passed": outcome.passed,
    }


def show(outcome: Outcome) -> None:
    versions, device = _versions(outcome), outcome.device
    _field("Pumice", versions["pumice"])
    _field("Libraries", "ONNX Runtime {onnxruntime}, onnx {onnx}, NumPy {numpy}, Python {python}".format_map(versions))
    _field("System", versions["system"])
    if device:
        _field(
            "GPU", f"{device['name']} ({device['kind']}, {device['pci_id']}, {console.size(device['memory_bytes'])})"
        )
        _field("Driver", device["driver"])
    if capabilities := dict(outcome.capabilities):
        _field("Architecture", capabilities.pop("architecture"))
        _field("Capabilities", " ".join(f"{key}={_capability(value)}" for key, value in capabilities.items()))
    console.say()

    if reached := [result for result in outcome.results if result.status is not Status.NOT_RUN]:
        console.table(["Check", "Result", ">Variants", "Kernel, or why not"], map(_row, reached))
        console.say()
    for result in reached:
        for trial in result.trials:
            if trial.failure:
                console.say(f"FAILED {result.check.name}, with {_variant(result, trial)}", "red")
                console.say(f"  {anonymous(trial.failure)}")
                console.say()
    if outcome.stopped:
        console.say(f"STOPPED: {anonymous(outcome.stopped)}", "red")
    counts = collections.Counter(result.status for result in outcome.results)
    tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    console.say(f"{tally}, in {outcome.seconds:.0f} s.", "green" if outcome.passed else "red")


def anonymous(message: str) -> str:
    """An error's message may come from anywhere, such as the Vulkan loader."""
    names = {platform.node(): "<host>", platform.node().partition(".")[0]: "<host>"}
    with contextlib.suppress(ImportError, KeyError, OSError, RuntimeError):  # A container's user may have no name.
        names[getpass.getuser()] = "<user>"
        if (home := Path.home()).name:
            message = message.replace(str(home), "/home")  # It may hold spaces.
    message = _PATH.sub("<path>", message)
    for name in filter(None, names):
        message = re.sub(rf"(?<![\w<]){re.escape(name)}(?!\w)", names[name], message, flags=re.IGNORECASE)
    return message


def _versions(outcome: Outcome) -> dict[str, str]:
    version = outcome.device.get("version", "unknown")
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # A checkout has no metadata.
        version = importlib.metadata.version("onnxruntime-ep-pumice")
    return {
        "pumice": version,
        "onnxruntime": ort.__version__,
        "onnx": onnx.__version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
        "system": platform.platform(),
    }


def _field(name: str, value: str) -> None:
    for number, line in enumerate(textwrap.wrap(value, _WIDTH - 14, break_on_hyphens=False)):
        console.say(f"{'' if number else name:14}{line}")


def _capability(value: object) -> str:
    if isinstance(value, list):
        return "x".join(map(str, value))
    return "yes" if value is True else "no" if value is False or value is None else str(value)


def _row(result: Result) -> list[object]:
    if result.reason:
        return [result.check.name, result.status, "", result.reason]
    own = [variant for trial in result.trials for variant in trial.ran if result.check.is_for(variant)]
    status = result.status.upper() if result.status is Status.FAILED else result.status
    kernel = re.sub(r" \w+=.*", "", own[0]) if own else ""
    return [result.check.name, status, len(result.trials), kernel]


def _variant(result: Result, trial: Trial) -> str:
    own = list(filter(result.check.is_for, trial.ran))
    return trial.forced or "; ".join(own or trial.ran) or "the variant that Pumice chooses"


def _trial_as_json(trial: Trial) -> Record:
    return {
        "forced": trial.forced,
        "ran": trial.ran,
        "failure": trial.failure and anonymous(trial.failure),
        "mismatch": trial.mismatch and dataclasses.asdict(trial.mismatch),
    }
