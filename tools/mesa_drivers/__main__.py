"""Sets up Mesa's Vulkan drivers with no GPU behind them, or runs Python on one."""

import argparse
import os
import sys

from .common import SetUpError
from .gpus import GPUS, python_on
from .set_up import set_up


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.mesa_drivers", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("set-up", help="fetch the drivers")
    python = verbs.add_parser("python", help="run Python on one of them")
    python.add_argument("gpu", choices=GPUS)
    python.add_argument("arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    try:
        if args.verb == "set-up":
            set_up()
        else:
            command, environment = python_on(args.gpu, *args.arguments)
            os.execve(command[0], command, environment)
    except SetUpError as error:
        sys.exit(f"Mesa's drivers are not set up: {error}")


if __name__ == "__main__":
    main()
