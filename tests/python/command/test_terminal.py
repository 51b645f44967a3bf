"""The command in a pipe and in a console, and what `pumice exec` passes between a shell and a program."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from support.command import COMMAND, save, spawn
from support.systems import IS_WINDOWS, only_on_windows

pytestmark = pytest.mark.smoke

NAME = "пемза_軽石"
PRINT_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"
# In a console of its own, or a process group, an interrupt reaches nothing else.
APART = {"creationflags": subprocess.CREATE_NO_WINDOW} if IS_WINDOWS else {"start_new_session": True}


@pytest.fixture
def named_model(tmp_path):
    path = tmp_path / f"{NAME} [1].onnx"
    model = onnx.load(save("f (float[2] x) => (float[2] y) { y = Neg(x) }", path))
    model.graph.node[0].output[0] = model.graph.output[0].name = NAME
    onnx.save(model, path)
    return path


def in_a_console(code, *arguments):
    """Runs a program that stands for the user's shell, and gives what it prints."""
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, timeout=300, **APART)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_pipe_gets_utf8_and_no_escapes(named_model):
    output = spawn("run", named_model).text
    assert output.splitlines()[1].split()[:2] == [NAME, "float32"]
    assert "\x1b" not in output
    assert NAME in spawn("run", named_model.with_suffix(".missing")).error


def test_a_closed_pipe_is_no_error_to_report():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "devices"], stdout=writer, stderr=subprocess.PIPE, timeout=300)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@only_on_windows
def test_a_console_shows_the_table(named_model):
    shell = """if True:
        import ctypes, json, msvcrt, os, subprocess, sys
        screen = os.open("CONOUT$", os.O_RDWR)
        subprocess.run(sys.argv[1:], stdout=screen, stderr=screen, check=True)
        text, count = ctypes.create_unicode_buffer(1000), ctypes.c_ulong()
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(screen))
        ctypes.windll.kernel32.ReadConsoleOutputCharacterW(handle, text, 999, 0, ctypes.byref(count))
        print(json.dumps(text.value))
    """
    shown = in_a_console(shell, *COMMAND, "run", named_model)
    assert "пемза" in shown and "float32" in shown and "[0m" not in shown


def test_exec_passes_any_argument(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("match").touch()
    arguments = ['say "so"', "", "a b\\", '\\"', "*", "~", "%PATH%", "$PATH", "a&b|c", NAME]
    assert spawn("exec", "--", sys.executable, "-c", PRINT_ARGUMENTS, *arguments).json == arguments


@only_on_windows
def test_exec_runs_a_batch_file(tmp_path):
    script = tmp_path / "my program.cmd"
    script.write_text(f'@"{sys.executable}" -c "{PRINT_ARGUMENTS}" %*')
    arguments = ["a b", "a&b", "--size=1", ""]
    assert spawn("exec", "--", script, *arguments).json == arguments


@only_on_windows
def test_exec_keeps_a_status_of_32_bits():
    access_violation = 0xC0000005
    code = f"import os; os._exit({access_violation - 2**32})"
    assert spawn("exec", "--", sys.executable, "-c", code).status == access_violation


def test_ctrl_c_is_the_programs_to_handle():
    program = """if True:
        import sys, time
        try:
            print("ready", flush=True)
            for _ in range(3000):
                time.sleep(0.1)
        except KeyboardInterrupt:
            time.sleep(0.5)  # Longer than subprocess.call waits before it kills.
            print("saved")
            sys.exit(9)
    """
    shell = """if True:
        import json, os, signal, subprocess, sys
        signal.signal(signal.SIGINT, lambda *_: None)
        command = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True)
        command.stdout.readline()
        os.kill(0, getattr(signal, "CTRL_C_EVENT", signal.SIGINT))
        print(json.dumps([command.stdout.read(), command.wait()]))
    """
    assert in_a_console(shell, *COMMAND, "exec", "--", sys.executable, "-c", program) == ["saved\n", 9]


def test_killing_the_command_ends_the_program():
    program = "import time; print('ready', flush=True); time.sleep(60); print('survived')"
    with subprocess.Popen([*COMMAND, "exec", "--", sys.executable, "-c", program], stdout=subprocess.PIPE) as command:
        assert command.stdout.readline().strip() == b"ready"
        command.send_signal(signal.SIGTERM)
        assert command.stdout.read() == b""
