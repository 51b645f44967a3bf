"""Marks for tests that only one operating system can run."""

import sys

import pytest

IS_WINDOWS = sys.platform == "win32"

only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
only_on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")
