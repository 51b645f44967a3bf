"""`pumice exec`"""

import os
import shutil
import signal
import sys

import click

from .. import _host, _library
from .._drop_in import Policy
from . import flags


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option("--replace-cpu", is_flag=True, help="Also take over the sessions that ask for the CPU.")
@flags.session
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    program: tuple[str, ...],
    replace_cpu: bool,
    dims: dict[str, int],
    device: str | None,
    precision: str | None,
    options: dict[str, str],
) -> int:
    """Run an unchanged Python program on Pumice.

    Pumice serves the sessions that name no provider, or DirectML's, in the program and in its child processes. It
    also serves onnxruntime-genai's models that name DirectML or WebGPU.
    """
    _host.require_stock_build()
    policy = Policy.of(replace_cpu, dims, flags.settings(device, precision, options))
    _library.choose_device(policy.settings)  # A wrong option or a missing GPU shows before the program starts.
    executable = shutil.which(program[0])
    if executable is None:
        hint = f"; try `pumice exec -- python {program[0]}`" if program[0].lower().endswith(".py") else ""
        raise ValueError(f"{program[0]!r} is not a command{hint}")

    environment = os.environ | policy.environment()
    if sys.platform == "win32":
        from .exec_windows import run_in_place

        return run_in_place(executable, program[1:], environment)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execve(executable, program, environment)
