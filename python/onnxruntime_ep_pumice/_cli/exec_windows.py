"""Stands in for execve, which Windows lacks."""

import ctypes
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

assert sys.platform == "win32"

# From winnt.h.
_PROCESS_TERMINATE, _PROCESS_SET_QUOTA = 0x1, 0x100
_JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK, _JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x1000, 0x2000
_JOB_OBJECT_EXTENDED_LIMIT_INFORMATION = 9


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with 64-bit pointers."""

    _fields_ = (("time_limits", ctypes.c_int64 * 2), ("flags", ctypes.c_uint32), ("others", ctypes.c_uint32 * 31))


def run_in_place(executable: str, arguments: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the program's status, as sys.exit takes it."""
    # The console sends these to the program too, which decides what they mean.
    for interrupt in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(interrupt, lambda *_: None)
    program = subprocess.Popen(_command_line(executable, arguments), env=environment)
    _end_with_this_process(program.pid)
    return ctypes.c_int32(program.wait()).value


def _command_line(executable: str, arguments: Sequence[str]) -> str:
    if not executable.lower().endswith((".bat", ".cmd")):
        return subprocess.list2cmdline([executable, *arguments])

    # A batch file's arguments pass through cmd, which has rules of its own and would take a&b for two commands.
    def quoted(word: str) -> str:
        return word if re.fullmatch(r"[\w.:\\/+@-]+", word) else '"' + word.replace('"', '""') + '"'

    shell = os.environ.get("COMSPEC", "cmd.exe")
    return f'"{shell}" /d /s /c "{" ".join(map(quoted, [executable, *arguments]))}"'


def _end_with_this_process(process_id: int) -> None:
    """Puts the process, but not its children, in a job that ends when this process's handles close."""
    kernel = ctypes.WinDLL("kernel32")
    kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
    process = ctypes.c_void_p(kernel.OpenProcess(_PROCESS_TERMINATE | _PROCESS_SET_QUOTA, False, process_id))
    limits = _JobLimits(flags=_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | _JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK)
    kernel.SetInformationJobObject(
        job, _JOB_OBJECT_EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
    )
    kernel.AssignProcessToJobObject(job, process)  # If this fails, the program merely outlives a killed command.
