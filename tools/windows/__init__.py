"""Builds Pumice for Windows on Linux, and runs it under Wine. docs/windows.md says what that shows.

All that it needs comes from conda-forge, Debian and PyPI into build/windows, and nothing is installed.
"""
