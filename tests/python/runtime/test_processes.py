"""Forking, exiting, and processes that share a `cache_dir`."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.sessions import run_script
from support.systems import IS_WINDOWS, only_on_linux

pytestmark = pytest.mark.windows

RUN = """
    x = np.ones(2, np.float32)
    def check(session):
        assert session.run(None, {"a": x, "b": x})[0].tolist() == [2, 2]
"""


@pytest.mark.smoke
@only_on_linux
def test_a_forked_child_is_told_to_spawn_and_exits() -> None:
    code = """
    import os, signal, sys, threading
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = pumice.session(ADD, sess_options=options)
    tensor = ort.OrtValue.ortvalue_from_numpy(x, "gpu", 0, 0)
    check(session)
    for _ in range(2):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            for attempt in (lambda: check(session), lambda: pumice.session(ADD), tensor.numpy):
                try:
                    attempt()
                except Exception as error:
                    print(error)
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        check(session)
    """
    assert run_script(RUN + code).stdout.count("Spawn the process instead") == 6


@only_on_linux
def test_a_child_that_was_forked_before_vulkan_started_may_use_it() -> None:
    code = """
    import os
    if (child := os.fork()) == 0:
        check(pumice.session(ADD))
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    """
    run_script(RUN + code)


C_EXIT = "ctypes.cdll.ucrtbase.exit(0)" if IS_WINDOWS else "ctypes.CDLL(None).exit(0)"


@pytest.mark.parametrize("ending", ["pass", C_EXIT], ids=["python", "c"])
def test_exiting_with_sessions_and_tensors_alive(ending: str) -> None:
    code = f"""
    import ctypes
    sessions = [pumice.session(ADD) for _ in range(2)]
    check(sessions[0])
    tensors = [ort.OrtValue.ortvalue_from_numpy(np.ones(n, np.float32), "gpu", 0, 0) for n in (1, 2**20)]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([sessions[0], tensors[0]]))
    {ending}
    """
    assert run_script(RUN + code).stderr == ""


def shaders_compiled(cache_dir: Path, before: str = "") -> int:
    code = f"""
    check(pumice.session(ADD))  # A software driver keeps its memory in files, so it gets that first.
    earlier = pumice.stats()["shaders_compiled"]
    {before}
    check(pumice.session(ADD, cache_dir={str(cache_dir)!r}))
    print(pumice.stats()["shaders_compiled"] - earlier)
    """
    return int(run_script(RUN + code).stdout)


def entries(cache_dir: Path) -> list[Path]:
    return [path for path in cache_dir.rglob("*") if path.is_file()]


def test_processes_fill_one_cache_at_once(tmp_path: Path) -> None:
    with ThreadPoolExecutor(2) as pool:
        assert max(pool.map(shaders_compiled, [tmp_path] * 2)) == len(entries(tmp_path)) == 1
    assert shaders_compiled(tmp_path) == 0


@only_on_linux
def test_a_full_disk_and_a_kill_in_mid_write(tmp_path: Path) -> None:
    """A limit on the size of files gives both: the write fails or, unless its signal is ignored, kills."""
    limit = (
        "import resource as r, signal as s; r.setrlimit(r.RLIMIT_FSIZE, (500, 500)); r.setrlimit(r.RLIMIT_CORE, (0, 0))"
    )
    assert shaders_compiled(tmp_path, limit) == 1
    assert entries(tmp_path) == []
    with pytest.raises(AssertionError, match=f"exit status -{signal.SIGXFSZ}"):
        shaders_compiled(tmp_path, f"{limit}; s.signal(s.SIGXFSZ, s.SIG_DFL)")
    assert [path.stat().st_size for path in entries(tmp_path)] == [500]
    assert (shaders_compiled(tmp_path), shaders_compiled(tmp_path)) == (1, 0)


@pytest.mark.parametrize(
    ("options", "disable", "is_used"), [("", "", True), ("cache_dir=None", "", False), ("", "1", False)]
)
def test_the_users_cache_folder_is_the_default(options: str, disable: str, is_used: bool, tmp_path: Path) -> None:
    variables = {"XDG_CACHE_HOME": str(tmp_path), "LOCALAPPDATA": str(tmp_path), "PUMICE_CACHE_DISABLE": disable}
    run_script(f"{RUN}\n    check(pumice.session(ADD, {options}))", **variables)
    assert len(entries(tmp_path / "pumice")) == is_used
