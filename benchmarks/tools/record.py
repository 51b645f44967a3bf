"""Records the examples' applications at real sizes, for the verb `applications`.

It writes the recordings and the stripped models to `.cache/benchmarks`. It needs the dependency group `applications`
and the hub, but no GPU.
"""

import argparse

from benchmarks.models import files
from benchmarks.models.recordings import APPLICATIONS, Recorder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--applications", nargs="+", choices=APPLICATIONS, default=APPLICATIONS)


def main(arguments: argparse.Namespace) -> bool:
    from benchmarks.tools.recorders import RECORDERS  # Imports the applications' packages.

    for application in arguments.applications:
        recorder = Recorder()
        RECORDERS[application](recorder)
        recorder.recording.save(application)
        runs = recorder.recording.runs
        size = sum(file.stat().st_size for file in files.stripped_folder().glob(f"{application}*"))
        print(f"{application}: {len(runs)} runs, {len({run.size for run in runs})} sizes, {size / 2**20:.1f} MiB")
    return True
