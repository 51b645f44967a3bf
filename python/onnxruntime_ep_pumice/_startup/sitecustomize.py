"""Installs the drop-in when a program imports onnxruntime or genai, so that other programs pay nothing for it.

Python runs this at start-up because the drop-in puts this folder on PYTHONPATH. That may be any Python 3 from 3.7,
with or without Pumice installed.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_PACKAGE = "onnxruntime_ep_pumice"
_HERE = os.path.dirname(__file__)  # noqa: PTH120 (pathlib is slow to import)


class _Finder:
    """Finds a module as the other finders would, and patches it once it has run."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # The package imports onnxruntime, so if a program imports it first, it is the later of the two to finish.
        if name not in ("onnxruntime", "onnxruntime_genai", _PACKAGE):
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            is_outermost = self in sys.meta_path
            if is_outermost:
                sys.meta_path.remove(self)
            execute(module)
            if is_outermost:
                _install()

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def _install() -> None:
    ort = importlib.import_module("onnxruntime")  # genai does not import it.
    version = ort.__version__
    if sys.version_info < (3, 11) or tuple(map(int, version.split(".")[:2])) < (1, 26):
        found = f"{sys.executable} is Python {sys.version.split()[0]} with onnxruntime {version}"
        if "DmlExecutionProvider" in ort.get_available_providers():
            found += ". Run `pip uninstall onnxruntime-directml onnxruntime` there, then `pip install onnxruntime`"
        print(f"Pumice stays off: it needs Python 3.11 and onnxruntime 1.26 or later, and {found}", file=sys.stderr)
        return
    if _PACKAGE not in sys.modules:
        # By its path, since the command may be installed in another environment than the program.
        _load(PathFinder.find_spec(_PACKAGE, [os.path.dirname(os.path.dirname(_HERE))]))  # noqa: PTH120
    package = sys.modules[_PACKAGE]
    package._install(package._drop_in.Policy.inherited())


def _load(spec: ModuleSpec | None) -> None:
    if spec is not None and spec.loader is not None:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if "PUMICE_DROP_IN" in os.environ:
    sys.meta_path.insert(0, _Finder())

# The module that this one hides, if there is one, still runs.
_load(PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(_HERE) + 1 :]))
