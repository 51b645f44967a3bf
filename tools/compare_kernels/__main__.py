"""Compares the kernels that this checkout generates with those of another, and exits with 1 if any differs.

    tools/dev python -m tools.compare_kernels ../before

Both checkouts must be built. Each compiles the same models for the devices that tools/devices describes, in fp32 and
fp16, with fixed and with free sizes. A kernel counts as the same if its grid, scratch memory, level and SPIR-V are.
Names, ids and the order of functions do not count. The programs' guards are compared too, in any order.
"""

import argparse
import dataclasses
import difflib
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import models
from .spirv import Shaders

ROOT = Path(__file__).resolve().parents[2]
PLUGIN = "python/*/*onnxruntime_ep_pumice.*"
GENERATOR = "tools/compare_kernels/generate.py"
INSTRUCTIONS_SHOWN = 24
SHADERS_SHOWN = 5
JOBS_SHOWN = 30

Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Job:
    model: models.Model
    device: str
    precision: str
    fixed: bool
    all_variants: bool

    def __str__(self) -> str:
        return f"{self.model.name} {self.device} {self.precision} {'fixed' if self.fixed else 'free'}"

    def request(self, folder: Path) -> Record:
        """As generate.py takes it. The result's name stands for all that it depends on, other than the build."""
        model = self.model
        inputs = model.inputs and str(model.inputs)
        request = vars(self) | {"model": str(model.path), "sizes": model.sizes, "inputs": inputs}
        return request | {"result": str(folder / f"{_digest([request, model.path.stat().st_mtime_ns])}.json")}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _description(checkout: Path, device: str) -> Record:
    return dict(json.loads((checkout / "tools/devices" / f"{device}.json").read_text()))


def _identity(checkout: Path) -> str:
    """Changes when the checkout is built again."""
    files = [*checkout.glob(PLUGIN), *checkout.glob("tools/devices/*.json"), checkout / GENERATOR]
    return _digest([(str(file), file.stat().st_mtime_ns) for file in sorted(files)])


def generate(checkout: Path, jobs: list[Job], results: Path, shaders: Shaders) -> list[Record]:
    """The result of each job. Those that `results` has already are not computed again."""
    results.mkdir(parents=True, exist_ok=True)
    requests = [job.request(results) for job in jobs]
    if missing := [request for request in requests if not Path(request["result"]).exists()]:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder) / "jobs.json").write_text(json.dumps(missing), encoding="utf-8")
            command = [sys.executable, checkout / GENERATOR, file, shaders.folder]
            subprocess.run(list(map(str, command)), check=True, env=os.environ | {"PYTHONPATH": f"{checkout}/python"})
    return [json.loads(Path(request["result"]).read_text(encoding="utf-8")) for request in requests]


def _shaders_in_doubt(before: list[Record], after: list[Record]) -> set[str]:
    """Those that have to be compiled, because their counterpart has other GLSL or is unknown."""
    old, new = ([kernel["shader"] for kernel in kernels] for kernels in (before, after))
    if len(old) != len(new):
        return {*old, *new}
    return {shader for pair in zip(old, new, strict=True) if pair[0] != pair[1] for shader in pair}


class Comparison:
    def __init__(self, shaders: Shaders, fingerprints: dict[str, str]) -> None:
        self._shaders = shaders
        self._fingerprints = fingerprints
        self.changed_shaders: set[tuple[str, str]] = set()

    def differences(self, before: Record, after: Record) -> Iterator[str]:
        if ("error" in before) != ("error" in after):
            yield f"only {'the baseline' if 'error' in before else 'this build'} fails: {(before | after)['error']}"
            return
        yield from (f"removed guard: {guard}" for guard in before["guards"] if guard not in after["guards"])
        yield from (f"added guard: {guard}" for guard in after["guards"] if guard not in before["guards"])
        old, new = before["kernels"], after["kernels"]
        matcher = difflib.SequenceMatcher(None, list(map(self._key, old)), list(map(self._key, new)), autojunk=False)
        for kind, old_begin, old_end, new_begin, new_end in matcher.get_opcodes():
            removed, added = old[old_begin:old_end], new[new_begin:new_end]
            if kind == "replace" and len(removed) == len(added):
                for pair in zip(removed, added, strict=True):
                    yield from self._changes(*pair)
            elif kind != "equal":
                yield from (f"removed: {kernel['name']}" for kernel in removed)
                yield from (f"added: {kernel['name']}" for kernel in added)

    def _code(self, kernel: Record) -> str:
        return self._fingerprints.get(kernel["shader"]) or str(kernel["shader"])

    def _key(self, kernel: Record) -> tuple[object, ...]:
        return self._code(kernel), *kernel["launch"].values()

    def _changes(self, old: Record, new: Record) -> Iterator[str]:
        yield f"changed: {new['name']}" + ("" if old["name"] == new["name"] else f", which was {old['name']}")
        for field, value in new["launch"].items():
            if old["launch"][field] != value:
                yield f"  {field}: {old['launch'][field]} -> {value}"
        if self._code(old) == self._code(new):
            return
        pair = old["shader"], new["shader"]
        yield f"  SPIR-V: diff {self._shaders.source(pair[0])} {self._shaders.source(pair[1])}"
        is_new = pair not in self.changed_shaders
        self.changed_shaders.add(pair)
        if is_new and len(self.changed_shaders) <= SHADERS_SHOWN:
            lines = self._shaders.difference(*pair)
            yield from (f"    {line}" for line in lines[:INSTRUCTIONS_SHOWN])
            if len(lines) > INSTRUCTIONS_SHOWN:
                yield f"    and {len(lines) - INSTRUCTIONS_SHOWN} more instructions"


def jobs_of(arguments: argparse.Namespace) -> Iterator[Job]:
    (folder := arguments.cache / "models").mkdir(parents=True, exist_ok=True)
    sizes = {name: int(size) for name, _, size in (entry.rpartition("=") for entry in arguments.dim)}
    chosen = [models.Model(path.stem, path.resolve(), sizes) for path in arguments.models]
    if arguments.node_cases:
        chosen += models.node_cases(folder)
    has_fp16 = {device: _description(ROOT, device).get("float16") for device in arguments.device}
    for model in chosen or models.built_in(folder):
        for device in arguments.device:
            for precision in ["fp32", "fp16"] if has_fp16[device] else ["fp32"]:
                for fixed in [True, False] if model.sizes else [False]:
                    yield Job(model, device, precision, fixed, arguments.all_variants)


def parse_arguments() -> argparse.Namespace:
    devices = sorted(path.stem for path in (ROOT / "tools/devices").glob("*.json"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline", type=Path, help="the other checkout")
    parser.add_argument("models", type=Path, nargs="*", help=".onnx files, in place of the built-in models")
    parser.add_argument("--node-cases", action="store_true", help="ONNX's node cases, likewise")
    parser.add_argument("--dim", nargs="+", default=[], metavar="NAME=SIZE", help="the files' free sizes; else 1")
    parser.add_argument("--device", nargs="+", choices=devices, default=devices)
    parser.add_argument("-k", dest="pattern", default="", help="a regex for jobs, as in 'gemm.* h100 fp16 fixed'")
    parser.add_argument("--all-variants", action="store_true", help="also the variants that were not chosen")
    parser.add_argument("--optimize", action="store_true", help="compare after spirv-opt -O, which inlines and folds")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/kernels", help="for shaders and the baseline")
    arguments = parser.parse_args()
    for checkout in (arguments.baseline, ROOT):
        if not ((checkout / GENERATOR).exists() and any(checkout.glob(PLUGIN))):
            parser.error(f"{checkout} is not a built checkout of Pumice that has {GENERATOR}")
    if missing := [str(path) for path in arguments.models if not path.is_file()]:
        parser.error(f"there is no model {', '.join(missing)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    baseline = arguments.baseline.resolve()
    jobs = [job for job in jobs_of(arguments) if re.search(arguments.pattern, str(job))]
    (folder := arguments.cache / "shaders").mkdir(exist_ok=True)
    shaders = Shaders(folder, arguments.optimize)

    with tempfile.TemporaryDirectory() as results, ThreadPoolExecutor(os.cpu_count()) as pool:
        sides = [(baseline, arguments.cache / _identity(baseline)), (ROOT, Path(results))]
        before, after = pool.map(lambda side: generate(side[0], jobs, side[1], shaders), sides)
        pairs = list(zip(before, after, strict=True))
        in_doubt = set().union(*(_shaders_in_doubt(old["kernels"], new["kernels"]) for old, new in pairs))
        comparison = Comparison(shaders, dict(zip(in_doubt, pool.map(shaders.fingerprint, in_doubt), strict=True)))

    different = 0
    for job, (old, new) in zip(jobs, pairs, strict=True):
        if lines := list(comparison.differences(old, new)):
            different += 1
            print(*([job, *lines] if different <= JOBS_SHOWN else [f"{job} differs too"]), sep="\n  ")
    failures = [(job, old["error"]) for job, (old, new) in zip(jobs, pairs, strict=True) if "error" in old.keys() & new]
    if failures:
        print(f"{len(failures)} jobs fail in both builds, such as {failures[0][0]}: {failures[0][1]}")
    kernels = [kernel for result in after for kernel in result["kernels"]]
    print(
        f"{different} of {len(jobs)} jobs differ. They have {len(kernels)} kernels with "
        f"{len({kernel['shader'] for kernel in kernels})} shaders, of which {len(comparison.changed_shaders)} changed."
    )
    return int(different > 0 or not kernels)


if __name__ == "__main__":
    sys.exit(main())
