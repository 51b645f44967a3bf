"""What the verbs print. Results go to standard output; notes and progress go to standard error."""

import contextlib
import errno
import io
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

_SECONDS_BETWEEN_FRAMES = 0.1


def write_utf8_to_pipes() -> None:
    """On Windows, Python would use the system's code page, which lacks most scripts. A console takes any text."""
    if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING"):
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)


def printable(text: str) -> str:
    """Spells out control characters, so that a name in a model cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str = "", style: str | None = None) -> None:
    with _writing():
        _console().print(printable(text), style=style, soft_wrap=True)


def note(text: str) -> None:
    _console(stderr=True).print(printable(text), style="dim", soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" marks a column of numbers."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    grid = Table(box=None, pad_edge=False)
    for heading in headings:
        grid.add_column(
            heading.removeprefix(">"), justify="right" if heading.startswith(">") else "left", overflow="fold"
        )
    for row in cells:
        grid.add_row(*row)

    console = _console()
    if console.is_terminal:
        console.print(grid)
        return
    # In a pipe a row is one line, however long.
    console.width = sum(max(map(cell_len, column)) + 2 for column in zip(headings, *cells, strict=True))
    for line in console.render_lines(grid, pad=False):
        say("".join(segment.text for segment in line).rstrip())


def print_json(document: object) -> None:
    with _writing():
        print(json.dumps(_finite(document), indent=2), flush=True)


@contextlib.contextmanager
def working(description: str) -> Iterator[None]:
    """Shows a spinner, on a terminal."""
    with _console(stderr=True).status(printable(description)) if sys.stderr.isatty() else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Shows a bar, on a terminal, and yields the function that sets it, from 0 to 1.

    Only that function draws: a thread that did would disturb timings.
    """
    columns = TextColumn("{task.description}", markup=False), BarColumn()
    console = _console(stderr=True)
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(description, total=1)
        next_frame = 0.0

        def update(fraction: float) -> None:
            nonlocal next_frame
            if time.monotonic() >= next_frame:
                bar.update(task, completed=fraction, refresh=True)
                next_frame = time.monotonic() + _SECONDS_BETWEEN_FRAMES

        yield update


def size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{count} B"


def shape(sizes: Iterable[object]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    """click exits quietly when a pipe's reader has gone, but Windows reports that under another number."""
    try:
        yield
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
        raise


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
