"""Draws each workload's speed relative to the CUDA provider, from the files that `run --cuda --json` wrote.

A bar is the CUDA provider's time in fp16, divided by the engine's own. A result that failed its check has no bar, and
its engine then has no mean for that group.
"""

import argparse
import statistics
from pathlib import Path

from benchmarks.harness import results
from benchmarks.harness.results import Cell
from benchmarks.models.workloads import groups_among

BASELINE = "cuda fp16"
# A label and a colour for each column that is drawn.
SERIES = {
    "pumice fp16": ("Pumice, fp16", "#d9541e"),
    "graph fp16": ("PyTorch CUDA graph, fp16", "#a9b4c0"),
    "compiled fp16": ("torch.compile, fp16", "#5d9c59"),
    "webgpu fp32": ("ONNX Runtime WebGPU, fp32", "#3f5873"),
}
# Text stays text, and the same results give the same file.
STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "pumice"}
MEAN = "geometric mean"


def speeds_by_row(cells: list[Cell]) -> dict[str, dict[str, float]]:
    """Each group's workloads and then their mean, with the speed of each column."""
    rows: dict[str, dict[str, float]] = {}
    for group, names in groups_among(results.times_ms(cells, BASELINE)).items():
        columns = {column: results.speed_ratios(cells, column, BASELINE, names) for column in SERIES}
        for name in names:
            rows[name] = {column: ratios[name] for column, ratios in columns.items() if name in ratios}
        rows[f"{group}, {MEAN}"] = {
            column: statistics.geometric_mean(ratios.values())
            for column, ratios in columns.items()
            if len(ratios) == len(names)
        }
    return rows


def draw(rows: dict[str, dict[str, float]], file: Path) -> None:
    import matplotlib.figure

    matplotlib.rcParams.update(STYLE)
    columns = [column for column in SERIES if any(column in speeds for speeds in rows.values())]
    thickness = 0.8 / len(columns)
    figure = matplotlib.figure.Figure(figsize=(7, 1 + len(rows) * (0.08 + 0.11 * len(columns))), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="0.3", linewidth=0.8, linestyle="--", zorder=0)
    for index, column in enumerate(columns):
        label, colour = SERIES[column]
        offset = (index - (len(columns) - 1) / 2) * thickness
        speeds = {place + offset: row[column] for place, row in enumerate(rows.values()) if column in row}
        bars = axes.barh(list(speeds), list(speeds.values()), thickness, color=colour, label=label)
        backing = {"facecolor": "white", "linewidth": 0, "pad": 0}
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7, bbox=backing)

    for tick in axes.set_yticks(range(len(rows)), list(rows)):
        tick.label1.set_fontweight("bold" if tick.label1.get_text().endswith(MEAN) else "normal")
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.margins(x=0.08)
    axes.set_xlabel("Speed relative to ONNX Runtime's CUDA provider, fp16 (higher is faster)")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=min(len(columns), 3), frameon=False)
    figure.savefig(file, dpi=150, metadata={"Date": None})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("output", type=Path, help="an .svg or .png file")


def main(arguments: argparse.Namespace) -> bool:
    rows = speeds_by_row([cell for file in arguments.results for cell in results.load(file)])
    if not any(rows.values()):
        raise SystemExit("there is nothing to compare with the CUDA provider: run with --cuda, in fp16")
    draw(rows, arguments.output)
    return True
