"""The steps of `make wheel-windows` and `make test-windows`, and a way to run any program under their Wine."""

import argparse
import subprocess
import sys

from tools.mesa_drivers.common import SetUpError

from . import package, testing, toolchain, wine


def main() -> None:
    verbs = {
        "set-up-toolchain": toolchain.set_up,
        "set-up-wine": wine.set_up,
        "build": package.build,
        "test": testing.test,
        "python": lambda *arguments: wine.run(wine.PYTHON, *arguments),
    }
    parser = argparse.ArgumentParser(prog="python -m tools.windows", description=__doc__)
    parser.add_argument("verb", choices=verbs)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for pytest with `test`, or for Python")
    args = parser.parse_args()
    try:
        verbs[args.verb](*args.arguments)
    except SetUpError as error:
        sys.exit(f"The tools for Windows are not set up: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[0]} failed with status {error.returncode}")


if __name__ == "__main__":
    main()
