"""Runs a test that is marked `isolated` in a process of its own, with the marker's environment variables."""

import os
import re
import subprocess
import sys

import pytest

from support.layers import LAYERS, layer_environment
from support.systems import IS_WINDOWS

CHILD_VARIABLE = "PUMICE_TEST_IS_ISOLATED"
_VARIABLES = pytest.StashKey[dict[str, str]]()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Function) -> None:
    """Leaves the fixtures to the child. Here they would meet whatever earlier tests have left behind."""
    marker = item.get_closest_marker("isolated")
    if marker is None or CHILD_VARIABLE in os.environ:
        return
    variables = marker.kwargs | {CHILD_VARIABLE: "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    if layers := [layer for layer in LAYERS if layer in item.fixturenames]:
        if IS_WINDOWS:
            pytest.skip("the layers are built only for Linux")
        variables |= layer_environment(layers)
    item.stash[_VARIABLES] = variables
    item.fixturenames = []


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """Hands the test to a new pytest, whose process must also exit cleanly."""
    variables = pyfuncitem.stash.get(_VARIABLES, None)
    if variables is None:
        return None
    test = f"{pyfuncitem.path}::{pyfuncitem.name}"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-qs", "-rs", "--tb=short", "-p", "no:cacheprovider", test],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    if result.returncode == 0 and (skipped := re.search(r"^SKIPPED .*?:\d+: (.*)", result.stdout, re.MULTILINE)):
        pytest.skip(skipped[1])
    if result.returncode != 0 or "1 passed" not in result.stdout:
        pytest.fail(f"exit status {result.returncode}\n{result.stderr[-4000:]}{result.stdout[-4000:]}", pytrace=False)
    return True
