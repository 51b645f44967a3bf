"""Runs clang-tidy in parallel on the sources of a finished GCC build that have changed since they last passed.

Unlike run-clang-tidy, it precompiles the build's common headers for Clang, since parsing them is most of the work.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"


@dataclass
class Unit:
    """A translation unit of the build."""

    source: Path
    object_file: Path
    common_header: Path  # The one that GCC precompiled.
    flags: list[str]  # For Clang, without the files above.

    @property
    def stamp(self) -> Path:
        return self.object_file.with_suffix(".tidy")

    @property
    def clang_pch(self) -> Path:
        return self.common_header.with_suffix(".clang-pch")

    def needs_check(self) -> bool:
        # The build has already tracked the headers: the object is newer than anything that it includes.
        changed = max(self.object_file.stat().st_mtime, CONFIG.stat().st_mtime)
        return not self.stamp.exists() or self.stamp.stat().st_mtime < changed


def parse_unit(build: Path, command: str) -> Unit:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("-c", "-o", "-include"):
        parser.add_argument(option, type=Path)
    compiler, *arguments = shlex.split(command)
    files, flags = parser.parse_known_args(arguments)
    # Warnings are GCC's job. The target makes Clang find the same standard library.
    flags = [flag for flag in flags if not flag.startswith("-W")]
    target = Path(compiler).name.removesuffix("-g++")
    return Unit(files.c, build / files.o, files.include, [f"--target={target}", "-w", *flags])


def read_units(build: Path) -> list[Unit]:
    entries = json.loads((build / "compile_commands.json").read_text())
    return [parse_unit(build, entry["command"]) for entry in entries if not Path(entry["file"]).is_relative_to(build)]


def precompile(unit: Unit) -> None:
    command = ["clang-22", *unit.flags, "-fpch-instantiate-templates", "-xc++-header"]
    subprocess.run([*command, unit.common_header, "-o", unit.clang_pch], check=True)


def check(unit: Unit) -> bool:
    command = ["clang-tidy", "--quiet", str(unit.source), "--", *unit.flags, "-include-pch", str(unit.clang_pch)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return False
    unit.stamp.touch()
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory, with its compile_commands.json")
    units = [unit for unit in read_units(parser.parse_args().build.resolve()) if unit.needs_check()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(precompile, {unit.common_header: unit for unit in units}.values()))
        failures = list(pool.map(check, units)).count(False)
    print(f"clang-tidy: {len(units)} checked, {failures} failed")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
