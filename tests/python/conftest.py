"""The fixtures and hooks that several files use."""

from support.command import pumice  # noqa: F401
from support.devices import device  # noqa: F401
from support.driver import driver  # noqa: F401
from support.isolation import pytest_pyfunc_call, pytest_runtest_setup  # noqa: F401
from support.transfer_queue import transfer_queue  # noqa: F401
