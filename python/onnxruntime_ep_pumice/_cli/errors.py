"""Turns an exception into the words that a user needs."""

import re

# ORT wraps a cause in error codes, places in its source, and the names that it makes up for partitions.
_WRAPPING = re.compile(
    r"""\[ONNXRuntimeError\]\ :\ \d+\ :\ \w+\ :
      | Load\ model\ from\ .*?\ failed:
      | Non-zero\ status\ code\ returned\ while\ running\ PumiceExecutionProvider.*?Status\ Message:
      | \S+\.(?:cc|cpp|h):\d+\ (?:[^().']*::\S+?\(.*?\)(?:\ const)?(?:\ \[with\ .*?\])?|\S+)""",
    re.VERBOSE,
)


def cause(error: Exception) -> str:
    return " ".join(_WRAPPING.sub("", str(error)).split()) or type(error).__name__
