"""The `pumice` command. Each verb is a module of this package; docs/command-line.md describes them."""

import importlib
import sys
from typing import NoReturn

import click
import onnxruntime as ort

from .console import printable, write_utf8_to_pipes
from .errors import cause

_VERBS = ("devices", "run", "bench", "check", "explain", "profile", "tune", "compile", "exec", "selftest")

# The status 1 is for a mismatch, as with diff.
_FAILED = 2
_INTERRUPTED = 130


class _Verbs(click.Group):
    """Imports only the verb that runs, so that `exec` and `devices` do not wait for onnx."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _VERBS:
            raise click.UsageError(f"there is no verb {cmd_name!r}; the verbs are {', '.join(_VERBS)}", ctx)
        command: click.Command = importlib.import_module(f".{cmd_name}", __name__).command
        return command


@click.group("pumice", cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="onnxruntime-ep-pumice", message="%(prog)s %(version)s")
def _pumice() -> None:
    """Runs ONNX models on a GPU through Vulkan. MODEL is a path, or hf:owner/repo/file for one on Hugging Face."""


def main() -> NoReturn:
    ort.set_default_logger_severity(4)  # ORT also logs each error that it raises.
    write_utf8_to_pipes()
    try:
        # On Windows, click would expand *, ~ and variables even between quotes, and in what `exec` passes on.
        sys.exit(_pumice.main(prog_name="pumice", standalone_mode=False, windows_expand_args=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
    except click.UsageError as error:
        _say(error.format_message())
        click.echo(f"See `{error.ctx.command_path if error.ctx else 'pumice'} --help`.", err=True)
    except click.Abort:
        sys.exit(_INTERRUPTED)
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        _say(cause(error))
    sys.exit(_FAILED)


def _say(message: str) -> None:
    click.echo(f"pumice: {printable(' '.join(message.split()))}", err=True)
