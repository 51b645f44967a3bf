"""`pumice selftest`

checks.py lists the checks, and answers.py has their inputs and results. suite.py runs them in the child process of
worker.py, where trial.py does the work on the GPU. report.py prints the outcome.
"""

from collections.abc import Sequence

import click

from .. import console, flags
from . import report, suite
from .checks import CHECKS
from .trial import Check

_FAILED = 1


@click.command("selftest")
@click.argument("names", metavar="[CHECK]...", nargs=-1)
@flags.device
@click.option(
    "--variants",
    type=flags.whole_number,
    metavar="N",
    default="4",
    help="How many more tiles or blocks to try for each heavy kernel. [default: 4]",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86400),
    metavar="SECONDS",
    default=180,
    help="After how long a kernel counts as hung, compilation included. [default: 180]",
)
@flags.as_json
def command(names: Sequence[str], device: str | None, variants: int, timeout: int, as_json: bool) -> int:
    """Test the GPU and its driver against known answers.

    Prints a report to paste into a bug report, and exits with the status 1 if a check fails. CHECK is a check's name,
    or its beginning. Without one, all run.
    """
    outcome = suite.run(_chosen(names), device, variants, timeout)
    if as_json:
        console.print_json(report.as_json(outcome))
    else:
        report.show(outcome)
    if outcome.is_interrupted:
        raise click.Abort
    return 0 if outcome.passed else _FAILED


def _chosen(names: Sequence[str]) -> list[Check]:
    for name in names:
        if not any(check.name.startswith(name) for check in CHECKS):
            groups = dict.fromkeys(check.name.partition("-")[0] for check in CHECKS)
            raise ValueError(f"no check's name begins with {name!r}; they begin with {', '.join(groups)}")
    return [check for check in CHECKS if check.name.startswith(tuple(names) or "")]
