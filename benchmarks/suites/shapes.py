"""Measures what a new input size costs, and checks every result against ONNX Runtime's CPU provider.

The hub's MiniLM runs at length 64 and then at every other length up to 512. The cost of a new length is its first
run's time less that of a repeated run at the same length; its limit is meant for a GPU. A convolution with free height
and width runs at 100 widths, from one thread and from four, and once with its dimensions overridden.

Image classifiers run with free height and width: once at 224x224, and from three seconds later at 60 other sizes, each
twice. The CPU provider checks every tenth. A driver's own cache hides compilations, so empty that first.
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from benchmarks.harness import timing
from benchmarks.harness.provider import Provider
from benchmarks.harness.reference import ERROR_LIMITS, Reference, relative_error
from benchmarks.harness.report import Figure, check_each
from benchmarks.models import files
from benchmarks.models.stripped import noise
from benchmarks.models.workloads import Array, Inputs, add_workloads_argument, hub_tokens, signal

MAX_PROGRAMS = 4
MAX_SHADERS = 20
MAX_NEW_LENGTH_MS = 0.5

FIRST_LENGTH = 64
LAST_LENGTH = 512

FIRST_SIDE = 224
SIDES = (160, 384)
IMAGES = 60
PAUSE_S = 3
MAX_NEW_OVER_REPEAT = 1.3
MAX_NEW_IMAGE_MS = 20

CHANNELS = 16
HEIGHT = 32
WIDTHS = range(1, 101)
CONVOLUTION = f"""
<ir_version: 9, opset_import: ["": 20]>
convolution (float[1, {CHANNELS}, height, width] input) => (float[1, {CHANNELS}, height, width] output) {{
    features = Conv<pads = [1, 1, 1, 1]>(input, weight, bias)
    output = Relu(features)
}}
"""


def convolution_model() -> Path:
    model = onnx.parser.parse_model(CONVOLUTION)
    for name, shape in {"weight": (CHANNELS, CHANNELS, 3, 3), "bias": (CHANNELS,)}.items():
        model.graph.initializer.append(numpy_helper.from_array(noise(name, shape), name))
    return files.stored("convolution", model)


def worst_error(model: Path, feeds: Sequence[Inputs], outputs: Sequence[Array], precision: str) -> Figure:
    with ThreadPoolExecutor() as pool:
        errors = map(relative_error, outputs, pool.map(Reference(model), feeds))
        return Figure(f"worst error of {len(outputs)} runs", max(errors), ERROR_LIMITS[precision])


def compilations(added: Counter[str], max_programs: int, max_shaders: int) -> list[Figure]:
    return [
        Figure("programs built", added["programs_built"], max_programs),
        Figure("shaders compiled", added["shaders_compiled"], max_shaders),
    ]


def minilm_lengths(provider: Provider, precision: str, real_weights: bool, step: int) -> list[Figure]:
    model = files.trained_minilm() if real_weights else files.filled_model("hub-minilm")
    first = hub_tokens(1, FIRST_LENGTH)
    feeds = [hub_tokens(1, length) for length in range(1, LAST_LENGTH + 1, step) if length != FIRST_LENGTH]
    session = provider.open(model, precision)
    outputs = session.run(None, first)
    timing.repeat_for(timing.WARM_UP_MS, partial(session.run, None, first))

    before = provider.stats()
    extra_ms = []
    for feed in feeds:
        run = partial(session.run, None, feed)
        (output,), new_ms = timing.timed(run)
        _, repeated_ms = timing.timed(run)
        outputs.append(output)
        extra_ms.append(new_ms - repeated_ms)
    return [
        *compilations(provider.stats() - before, MAX_PROGRAMS, MAX_SHADERS),
        Figure("median extra ms for a new length", statistics.median(extra_ms), MAX_NEW_LENGTH_MS),
        Figure("largest extra ms for a new length", max(extra_ms)),
        worst_error(model, [first, *feeds], outputs, precision),
    ]


def with_free_sides(workload: str) -> Path:
    model = onnx.load(files.filled_model(workload))
    del model.graph.value_info[:]
    height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
    height.dim_param, width.dim_param = "height", "width"
    return files.stored(f"{workload}-free", model)


def image_sizes(provider: Provider, precision: str, workload: str, images: int) -> list[Figure]:
    model = with_free_sides(workload)
    feeds = [signal(1, 3, *sides) for sides in np.random.default_rng(0).integers(*SIDES, (images, 2))]
    session = provider.open(model, precision)
    first = partial(session.run, None, signal(1, 3, FIRST_SIDE, FIRST_SIDE))
    first()
    time.sleep(PAUSE_S - timing.WARM_UP_MS / 1e3)
    timing.repeat_for(timing.WARM_UP_MS, first)

    before = provider.stats()
    outputs, new_ms, repeated_ms = [], [], []
    for feed in feeds:
        run = partial(session.run, None, feed)
        (output,), elapsed_ms = timing.timed(run)
        outputs.append(output)
        new_ms.append(elapsed_ms)
        repeated_ms.append(timing.timed(run)[1])
    return [
        *compilations(provider.stats() - before, MAX_PROGRAMS, MAX_SHADERS),
        Figure("median ms for a repeated size", statistics.median(repeated_ms)),
        Figure(
            "median new size over its repeat", float(np.median(np.divide(new_ms, repeated_ms))), MAX_NEW_OVER_REPEAT
        ),
        Figure("largest ms for a new size", max(new_ms), MAX_NEW_IMAGE_MS),
        worst_error(model, feeds[::10], outputs[::10], precision),
    ]


def convolution_widths(provider: Provider, precision: str, threads: int) -> list[Figure]:
    model = convolution_model()
    feeds = [signal(1, CHANNELS, HEIGHT, width, seed=width) for width in WIDTHS]
    session = provider.open(model, precision)
    with ThreadPoolExecutor(threads) as pool:
        outputs = list(pool.map(lambda feed: session.run(None, feed)[0], feeds))
    return [*compilations(provider.stats(), MAX_PROGRAMS, MAX_SHADERS), worst_error(model, feeds, outputs, precision)]


def convolution_overridden(provider: Provider, precision: str) -> list[Figure]:
    model = convolution_model()
    feed = signal(1, CHANNELS, HEIGHT, WIDTHS[-1])
    session = provider.open(model, precision, dims={"height": HEIGHT, "width": WIDTHS[-1]})
    before = provider.stats()
    outputs = session.run(None, feed)
    added = provider.stats() - before
    return [*compilations(added, max_programs=0, max_shaders=0), worst_error(model, [feed], outputs, precision)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--real-weights", action="store_true", help="download MiniLM's weights instead of seeding them")
    parser.add_argument("--precision", choices=ERROR_LIMITS, default="fp32")
    parser.add_argument("--step", type=int, default=1, help="between MiniLM's lengths; raise it on a slow device")
    parser.add_argument("--images", type=int, default=IMAGES, help="how many sizes of image")
    add_workloads_argument(parser, default=["resnet50", "efficientnet-b0"])
    Provider.add_arguments(parser)


def main(arguments: argparse.Namespace) -> bool:
    setup = Provider.from_arguments(arguments), arguments.precision
    cases = {
        "MiniLM, after the first length": partial(minilm_lengths, *setup, arguments.real_weights, arguments.step),
        "Convolution, one thread": partial(convolution_widths, *setup, threads=1),
        "Convolution, four threads": partial(convolution_widths, *setup, threads=4),
        "Convolution, overridden, first run": partial(convolution_overridden, *setup),
    }
    images = {
        f"{name}, free sides": partial(image_sizes, *setup, name, arguments.images) for name in arguments.workloads
    }
    return check_each(cases | images)
