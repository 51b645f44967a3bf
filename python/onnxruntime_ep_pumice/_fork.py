"""Keeps a forked child from destroying its parent's sessions: ONNX Runtime would wait for threads that it lacks."""

import ctypes
import os
import weakref

import onnxruntime as ort

_sessions: weakref.WeakSet[ort.InferenceSession] = weakref.WeakSet()


def leak_in_children(session: ort.InferenceSession) -> None:
    _sessions.add(session)


def _leak() -> None:
    for session in _sessions:
        # An ordinary reference would be dropped as the interpreter exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak)
