"""The flags that several verbs share, and the syntax of their values."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, TypeVar

import click

from .. import _provider
from .console import listed

_T = TypeVar("_T")
_Command = TypeVar("_Command", bound=Callable[..., Any])


def whole_number(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", text.strip()):
        raise click.BadParameter(f"{text!r} is not a whole number from 0")
    return int(text)


def numbers(text: str) -> tuple[float, ...]:
    """Reads `0.5`, `1/255`, `0.485,0.456,0.406` or `[123.7 116.3 103.5]`."""
    try:
        # Each part goes through float first: a Fraction would compute every digit of 1e999999999.
        parts = [[Fraction(float(part)) for part in item.split("/", 1)] for item in _items(text, r"[,;\s]+")]
        return tuple(float(top / math.prod(bottom)) for top, *bottom in parts)
    except (ValueError, ArithmeticError):
        raise click.BadParameter(f"{text!r} is not a number, or a list such as 0.485,0.456,0.406") from None


def sizes(text: str) -> tuple[int, ...]:
    """Reads `1x3x224x224` or `[1, 3, 224, 224]`."""
    return tuple(map(whole_number, _items(text, r"[,xX\N{MULTIPLICATION SIGN}\s]+")))


def _items(text: str, separator: str) -> list[str]:
    return re.split(separator, re.sub(r"\s*/\s*", "/", text).strip(" \t\r\n[](),"))


def _pairs(
    texts: Iterable[str], convert: Callable[[str], _T], split: Callable[[str, str], Sequence[str]]
) -> dict[str, _T]:
    pairs: dict[str, _T] = {}
    for text in texts:
        name, equals, value = split(text, "=")
        if not (equals and name.strip()):
            raise click.BadParameter(f"{text!r} is not of the form NAME=VALUE")
        if pairs.setdefault(name.strip(), convert(value)) != convert(value):
            raise click.BadParameter(f"{name.strip()!r} has two values")
    return pairs


def named_sizes(texts: Sequence[str]) -> dict[str, int]:
    # A name may hold commas, but does not begin right after a size.
    items = (item for text in texts for item in re.findall(r".*?=\s*[0-9]+\s*(?:,(?=.*=)|$)|.+", text) or [text])
    return _pairs((item.removesuffix(",") for item in items), whole_number, str.rpartition)


def together(*flags: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
device = click.option("--device", metavar="ID", help="A number from `pumice devices`, or a part of a name.")

session = together(
    click.option(
        "--dim",
        "dims",
        metavar="NAME=SIZE",
        multiple=True,
        callback=lambda _context, _flag, texts: named_sizes(texts),
        help="Fix a free dimension, by name or denotation.",
    ),
    device,
    click.option("--precision", metavar="fp32|fp16", help="fp16 runs a float32 model in half precision."),
    click.option(
        "--option",
        "options",
        metavar="KEY=VALUE",
        multiple=True,
        callback=lambda _context, _flag, texts: _pairs(texts, str, str.partition),
        help="Any other provider option, such as cache_dir=DIR.",
    ),
)

inputs = together(
    click.option(
        "--input",
        "-i",
        "input_files",
        metavar="[NAME=]FILE",
        multiple=True,
        help="An .npy, .npz, .pb or image file. Other inputs are generated.",
    ),
    click.option(
        "--shape",
        "shapes",
        metavar="NAME=1x3x8x8",
        multiple=True,
        callback=lambda _context, _flag, texts: _pairs(texts, sizes, str.rpartition),
        help="The shape of a generated input or an image. The model stays free.",
    ),
    click.option("--seed", type=whole_number, metavar="N", default="0", help="For generated inputs."),
    click.option(
        "--scale", type=numbers, metavar="X", help="For images: (pixel * scale - mean) / std. [default: 1/255]"
    ),
    click.option("--mean", type=numbers, metavar="X[,X,X]", default="0", help="For all channels, or for each."),
    click.option("--std", type=numbers, metavar="X[,X,X]", default="1", help="For all channels, or for each."),
    click.option("--bgr", is_flag=True, help="The model's images have blue first."),
)


def settings(device: str | None, precision: str | None, options: dict[str, str]) -> dict[str, str]:
    """The provider options that the flags stand for."""
    named = {"precision": precision, "device_id": None if device is None else _device_id(device.strip())}
    return _provider.as_settings(options) | _provider.as_settings(named)


def _device_id(text: str) -> int:
    if text.isdecimal():
        return int(text)
    _provider.choose({})  # With no device, this says what to install.
    names = [device.ep_metadata["name"] for device in _provider.devices()]
    matches = [index for index, name in enumerate(names) if text.casefold() in name.casefold()]
    if len(matches) != 1:
        raise ValueError(f"--device {text!r} matches {len(matches)} devices; from 0, they are {listed(names)}")
    return matches[0]
