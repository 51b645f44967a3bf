"""Fixtures that several files use."""

from command_support import pumice  # noqa: F401
from layer_support import pytest_pyfunc_call  # noqa: F401
