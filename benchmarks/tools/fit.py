"""Fits the rates of the GEMM cost model to the timings that `kernels --alternatives --output` wrote.

It prints, for each strategy, the rates as they are written in src/hardware/architectures/, and how much time the
choices of the present and of the fitted rates lose against the fastest variants. The model only has to rank the
variants of one problem, so the fit has two stages: least squares on the logarithms of the times, and from there a
descent on the time that the choices lose.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, minimize
from scipy.special import softmax

Floats = NDArray[np.float64]

FOLDS = 4
# In the second stage a variant that is estimated 3% slower than another is e times less likely to be chosen.
TEMPERATURE = 0.03
# How much that stage is held to the first one's rates, so that it does not learn the noise of a few problems.
STIFFNESS = 1e-3


@dataclass(frozen=True)
class Problem:
    """One GEMM. Each array has an element for each of its variants."""

    microseconds: Floats
    estimates: Floats  # By the rates that the library has now.
    counts: dict[str, Floats]  # What each rate is multiplied by.


def estimate(problem: Problem, rates: dict[str, float]) -> Floats:
    """As `estimate_time` in src/kernels/gemm/cost.cc. A test checks that the two agree."""
    cost = {name: count * rates.get(name, 0.0) for name, count in problem.counts.items()}
    overlapped = np.sqrt(cost["multiply_add"] ** 2 + cost["fetched_byte"] ** 2 + cost["private_byte"] ** 2)
    work = overlapped + cost["converted_element"] + cost["summed_element"] + cost["finished_sum"] + cost["sliced_sum"]
    latency = cost["wave_latency"] + cost["k_tile_latency"] + cost["split_latency"] + cost["split_sum"]
    return np.asarray(work * (1 + cost["idleness"]) + latency)


def loss(problem: Problem, estimates: Floats) -> float:
    """How much longer the variant with the least estimate takes than the fastest, as a fraction."""
    return float(problem.microseconds[estimates.argmin()] / problem.microseconds.min() - 1)


def joined(problems: Sequence[Problem]) -> Problem:
    counts = {name: np.concatenate([p.counts[name] for p in problems]) for name in problems[0].counts}
    return Problem(np.concatenate([p.microseconds for p in problems]), np.empty(0), counts)


def rates_of(names: Iterable[str], logarithms: Floats) -> dict[str, float]:
    """Rates are fitted as logarithms, which keeps them positive."""
    return dict(zip(names, np.exp(logarithms).tolist(), strict=True))


def least_squares_rates(problems: Sequence[Problem]) -> dict[str, float]:
    """The first stage. A rate that no variant pays is left out."""
    variants = joined(problems)
    paid = {name: count[count > 0] for name, count in variants.counts.items() if count.any()}

    def residuals(parameters: Floats) -> Floats:
        # The last parameter is the cost of a dispatch, which the model leaves out since every variant pays it.
        predicted = estimate(variants, rates_of(paid, parameters[:-1])) + np.exp(parameters[-1])
        return np.asarray(np.log(predicted / variants.microseconds))

    # At first every rate accounts for an equal share of a typical time.
    share = np.median(variants.microseconds) / len(paid)
    guess = np.log([*(1 if name == "idleness" else share / np.median(count) for name, count in paid.items()), share])
    return rates_of(paid, least_squares(residuals, guess, bounds=(guess - 12, guess + 12)).x[:-1])


def fit(problems: Sequence[Problem]) -> dict[str, float]:
    first = least_squares_rates(problems)
    start = np.log(list(first.values()))
    variants = joined(problems)
    ends = np.cumsum([len(problem.microseconds) for problem in problems])

    def expected_loss(logarithms: Floats) -> float:
        estimates = np.split(np.log(estimate(variants, rates_of(first, logarithms))), ends[:-1])
        losses = [
            softmax(-own / TEMPERATURE) @ np.log(problem.microseconds / problem.microseconds.min())
            for problem, own in zip(problems, estimates, strict=True)
        ]
        return float(np.mean(losses) + STIFFNESS * np.sum((logarithms - start) ** 2))

    return rates_of(first, minimize(expected_loss, start, method="L-BFGS-B").x)


def cross_validated_losses(problems: Sequence[Problem]) -> list[float]:
    """Each problem is judged by rates that were fitted without it."""
    losses: list[float] = []
    for fold in range(FOLDS):
        rates = fit([problem for i, problem in enumerate(problems) if i % FOLDS != fold])
        losses += [loss(problem, estimate(problem, rates)) for problem in problems[fold::FOLDS]]
    return losses


def read_problems(files: Sequence[Path]) -> dict[str, list[Problem]]:
    """By strategy. A dispatch with only one variant that the model knows says nothing about ranking."""
    problems = defaultdict(list)
    for file in files:
        for dispatch in json.loads(file.read_bytes()):
            variants = [variant for variant in dispatch["variants"] if variant.get("cost")]
            if len(variants) < 2:
                continue
            costs = [variant["cost"] for variant in variants]
            problems[costs[0]["model"]].append(
                Problem(
                    microseconds=np.array([variant["microseconds"] for variant in variants]),
                    estimates=np.array([cost["estimate"] for cost in costs]),
                    counts={name: np.array([cost["counts"][name] for cost in costs]) for name in costs[0]["counts"]},
                )
            )
    return problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("timings", nargs="+", type=Path, help="JSON files, all from one GPU")


def main(arguments: argparse.Namespace) -> bool:
    by_strategy = read_problems(arguments.timings)
    if not by_strategy:
        print("These files have no GEMM with timed alternatives. Write them with `kernels --alternatives --output`.")
    for strategy, problems in by_strategy.items():
        print(f"{strategy}: {len(problems)} problems")
        if len(problems) < FOLDS:
            print("  Too few to fit. Time more workloads.\n")
            continue
        present = [loss(problem, problem.estimates) for problem in problems]
        for name, losses in (("Present rates", present), ("Fitted, cross-validated", cross_validated_losses(problems))):
            print(f"  {name}: choices lose {np.mean(losses):.1%} on average, and {max(losses):.0%} at worst")
        print("  tuning.rates = {", *(f"      .{k} = {v:.3g}," for k, v in fit(problems).items()), "  };\n", sep="\n")
    return bool(by_strategy)
