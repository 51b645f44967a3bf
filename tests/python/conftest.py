"""Fixtures that several files use."""

from support.command import pumice  # noqa: F401
from support.driver import pytest_pyfunc_call  # noqa: F401
