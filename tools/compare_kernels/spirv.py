"""Tells whether two shaders are the same SPIR-V, whatever their names, their ids and the order of their functions."""

import collections
import hashlib
import os
import re
import struct
import subprocess
from pathlib import Path

from onnxruntime_ep_pumice import _library

_ID = re.compile(r"%\d+")
_DEBUG = ("OpName", "OpMemberName", "OpSource", "OpString", "OpLine", "OpNoLine", "OpModuleProcessed")


def _output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Shaders:
    """A folder of GLSL files, each named after its hash, with what has been derived from them so far."""

    def __init__(self, folder: Path, optimize: bool) -> None:
        self.folder = folder
        self._optimize = optimize
        self._suffix = ".optimized" if optimize else ""

    def source(self, shader: str) -> Path:
        return self.folder / f"{shader}.glsl"

    def fingerprint(self, shader: str) -> str:
        """A hash of the canonical SPIR-V."""
        path = self.folder / f"{shader}{self._suffix}.fingerprint"
        if not path.exists():
            assembly = _output_of("spirv-dis", "--raw-id", "--no-header", "--no-indent", self._binary(shader))
            self._save(path, hashlib.sha256(canonical(assembly).encode()).hexdigest().encode())
        return path.read_text()

    def difference(self, before: str, after: str) -> list[str]:
        """The instructions that were removed and added."""
        lines = _output_of("spirv-diff", "--no-color", "--no-header", self._binary(before), self._binary(after))
        changed = [line for line in lines.splitlines() if line.startswith(("-", "+"))]
        return [line for line in changed if not any(name in line for name in _DEBUG)]

    def _binary(self, shader: str) -> Path:
        path = self.folder / f"{shader}{self._suffix}.spv"
        if not path.exists():
            words = _library.compile_glsl(self.source(shader).read_text(encoding="utf-8"))
            binary = struct.pack(f"={len(words)}I", *words)
            if self._optimize:
                command = ["spirv-opt", "--target-env=vulkan1.2", "-O", "-", "-o", "-"]
                binary = subprocess.run(command, input=binary, check=True, capture_output=True).stdout
            self._save(path, binary)
        return path

    @staticmethod
    def _save(path: Path, contents: bytes) -> None:
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(contents)
        draft.replace(path)


def canonical(assembly: str) -> str:
    """Lists what the entry point reaches, in the order that it is reached, with the ids numbered in that order."""
    modes: list[str] = []
    entry_point: list[str] = []
    definitions: dict[str, list[str]] = {}  # A type, a constant or a global is one line; a function is many.
    decorations: dict[str, list[str]] = collections.defaultdict(list)
    function: list[str] | None = None
    for line in assembly.splitlines():
        words = line.split()
        if line.startswith((*_DEBUG, "OpTypeForwardPointer")) or words[2:3] == ["OpString"]:
            continue
        if function is not None:
            function.append(line)
            function = None if line == "OpFunctionEnd" else function
        elif line.startswith("%"):
            definitions[words[0]] = [line]
            function = definitions[words[0]] if words[2] == "OpFunction" else None
        elif line.startswith(("OpDecorate", "OpMemberDecorate")):
            decorations[words[1]].append(line)
        elif line.startswith("OpEntryPoint"):
            entry_point = _ID.findall(line)
        else:
            modes.append(line)

    numbers: dict[str, str] = {}
    reached: collections.deque[str] = collections.deque()

    def number(old: str) -> str:
        if old not in numbers:
            numbers[old] = f"%{len(numbers)}"
            reached.append(old)
        return numbers[old]

    def renumbered(lines: list[str]) -> str:
        return _ID.sub(lambda match: number(match[0]), "\n".join(lines))

    # The entry point's function comes first. Then come the globals that it lists but never uses.
    parts = []
    for root in entry_point:
        number(root)
        while reached:
            old = reached.popleft()
            if lines := definitions.get(old, []) + sorted(decorations.get(old, [])):
                parts.append(renumbered(lines))
    return "\n".join([renumbered(sorted(modes)), *parts])
