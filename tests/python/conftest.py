"""Fixtures that several files use."""

from command_support import pumice  # noqa: F401
